//go:build linux

// Command bench measures the toolpool binary named by TOOLPOOL_BIN against a
// bare gRPC server, and at scale. It exits with 1 if a target is missed.
//
// It also plays the other processes, by starting itself with a role as its first
// argument. It reads CPU time and memory from /proc, so it runs on Linux only.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"time"
)

var (
	rounds = flag.Int("rounds", 5, "rounds of each measurement; the median counts")
	round  = flag.Duration("round", 2*time.Second, "length of a round")
	only   = flag.String("only", "", "run only the cases whose names match this `regexp`")
	peer   = flag.Bool("peer", true, "also measure mcp-proxy on the stdio rows")
)

type benchmark struct {
	name string
	run  func(*bench)
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		log.Fatal(roles[os.Args[1]](os.Args[2:]))
	}
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	missed := 0
	for _, c := range slices.Concat(hopCases(), frontCases(), scaleCases, userCases, []benchmark{jwtCase}, endpointCases, recoveryCases, overloadCases(), durableCases) {
		if wanted.MatchString(c.name) {
			fmt.Printf("\n%s\n", c.name)
			missed += runCase(c)
		}
	}
	fmt.Printf("\n%d targets missed\n", missed)
	if missed > 0 {
		os.Exit(1)
	}
}

// bench is one case while it runs.
type bench struct {
	ctx      context.Context
	cleanups []func()
	missed   int
}

// runCase returns how many targets the case missed. A case that fails panics,
// which stops its processes on the way out.
func runCase(c benchmark) int {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	b := &bench{ctx: ctx}
	defer func() {
		cancel()
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
	}()
	c.run(b)
	return b.missed
}

func (b *bench) onCleanup(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

func (b *bench) atLeast(what string, got, target float64) {
	b.verdict(what, got, "at least", target, got >= target)
}

func (b *bench) atMost(what string, got, target float64) {
	b.verdict(what, got, "at most", target, got <= target)
}

func (b *bench) verdict(what string, got float64, bound string, target float64, met bool) {
	word := "ok"
	if !met {
		word = "MISSED"
		b.missed++
	}
	fmt.Printf("  %s: %.2f (target: %s %g) %s\n", what, got, bound, target, word)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
