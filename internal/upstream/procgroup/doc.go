// Package procgroup ends a child process together with its descendants.
//
// On Linux and Windows the kernel also ends them when this process dies, even of
// SIGKILL. On Linux that covers the child's process group, and the groups that
// its descendants led when [Group.Extend] was called. It cannot cover:
//
//   - a process that starts a group of its own later, such as a detached browser,
//     or that has lost its parent by then, as a daemon does;
//   - a process that we may not signal, such as one under sudo;
//   - work that another service does for the child, such as the container behind
//     `docker run`.
//
// Those, and all children on other systems, only see their pipes close.
package procgroup
