//go:build linux

package chaos_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/wait"
)

const (
	mib = 1 << 20
	// maxGrowth allows for the ring of events, which fills as the run goes on.
	maxGrowth = 4 * mib
)

// usage is what toolpool holds at one moment.
type usage struct{ goroutines, descriptors, children, liveHeap, resident int }

func (r *rig) sample() usage {
	r.front.http.CloseIdleConnections()
	var page []byte
	response, err := http.Get("http://" + r.MetricsAddr + "/metrics")
	if err == nil {
		page, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
	}
	r.check("reading the metrics", err)
	metric := func(name string) int {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(page)
		if match == nil {
			r.t.Errorf("there is no metric %s", name)
			return 0
		}
		value, err := strconv.ParseFloat(string(match[1]), 64)
		r.check(name, err)
		return int(value)
	}
	return usage{
		goroutines: metric("go_goroutines"), descriptors: metric("process_open_fds"), children: r.countChildren(),
		liveHeap: metric("go_memstats_next_gc_bytes") / 2, resident: metric("process_resident_memory_bytes"),
	}
}

func (r *rig) sampleDuring(load func()) (samples []usage) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		load()
	}()
	for {
		samples = append(samples, r.sample())
		select {
		case <-done:
			return samples
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// countChildren counts toolpool's child processes, zombies included.
func (r *rig) countChildren() (count int) {
	parent := fmt.Appendf(nil, "\nPPid:\t%d\n", r.Pid())
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if status, _ := os.ReadFile(file); bytes.Contains(status, parent) {
			count++
		}
	}
	return count
}

// stop ends toolpool, and counts the children that it started and that outlive it.
func (r *rig) stop() (started, leaked int) {
	r.check("stopping toolpool", r.Terminate())
	wait.Within(wait.Patience, func() bool {
		started, leaked = 0, 0
		for _, s := range r.servers {
			for _, child := range s.Processes() {
				if started++; !child.Exited() {
					leaked++
				}
			}
		}
		return leaked == 0
	})
	return started, leaked
}

func reportResources(t *testing.T, baseline, rested usage, samples []usage) {
	fmt.Printf("before and after: goroutines %d, %d; descriptors %d, %d; children %d, %d\n",
		baseline.goroutines, rested.goroutines, baseline.descriptors, rested.descriptors, baseline.children, rested.children)
	if !rested.within(baseline) {
		t.Error("toolpool holds more than it did at the start")
	}
	heap := byQuarter(samples, func(u usage) int { return u.liveHeap })
	fmt.Printf("MiB by quarter: live heap %.1f, resident %.1f\n", heap, byQuarter(samples, func(u usage) int { return u.resident }))
	// In the first quarter, buffers and the table of keys fill.
	if heap[3] > heap[1]+maxGrowth/mib {
		t.Error("the live heap grew")
	}
}

// byQuarter returns the median in MiB for each quarter of the run.
func byQuarter(samples []usage, bytesOf func(usage) int) (medians [4]float64) {
	for quarter := range medians {
		values := sorted(samples[len(samples)*quarter/4:(len(samples)*(quarter+1)+3)/4], bytesOf)
		medians[quarter] = float64(values[len(values)/2]) / mib
	}
	return medians
}

func sorted(samples []usage, field func(usage) int) (values []int) {
	for _, u := range samples {
		values = append(values, field(u))
	}
	slices.Sort(values)
	return values
}
