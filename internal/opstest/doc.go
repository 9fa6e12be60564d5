// Package opstest owns the tests of what is not Go: the migrate, demo and dist
// scripts, the systemd units, and the examples in the docs.
package opstest
