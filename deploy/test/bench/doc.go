// Package bench measures Gavel against its peers and its targets. Run it with make bench.
package bench
