// Package journey plans a control plane's way over several minors: its hops, the pools that
// must be rolled between them, and what stands against each.
package journey
