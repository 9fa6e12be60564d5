// Package torture owns the test that runs whole migrations with the built tools,
// under crashes and faults, and holds them to the seven promises of
// docs/architecture.md. It has only tests, and they run only on Linux.
package torture
