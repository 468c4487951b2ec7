// Package procgroup ends a child process together with its descendants.
package procgroup
