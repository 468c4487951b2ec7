// Package faulttest holds black-box tests of toolpool's promises. Each drives
// the real gRPC server against a fake MCP server on a real socket or in a real
// child process, and observes only what a caller or that server can see.
package faulttest
