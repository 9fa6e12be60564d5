// Package opstest owns the tests of what is not Go: the migrate, demo and dist
// scripts, and the systemd units.
package opstest
