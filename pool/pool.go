// Package pool keeps self-healing sessions to MCP servers and calls tools on them.
//
// Every error from a method of [Pool] is a [*Failure], which says whether the
// tool ran. A tool that is not safe to repeat is never sent twice.
package pool

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/budget"
	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/internal/upstream/auth"
	"github.com/toolpool/toolpool/pool/internal/eventlog"
)

// Options are the settings that last as long as a pool.
type Options struct {
	// Logger gets warnings. State changes are events; see [Pool.Watch].
	Logger *slog.Logger
	// Store says where keys and calls are kept: "memory", which is the default,
	// "file:PATH", or the redis:// or rediss:// URL of a store that replicas share.
	Store string
	// StoreKey encrypts tokens, arguments and results in the store and in StateDir. It is
	// 32 random bytes in base64, or several such keys with commas between: the first
	// seals, and all open.
	StoreKey string
	// StateDir holds OAuth tokens unless Store is a URL. Empty means the
	// user's state directory.
	StateDir string
	// PublicURL is where browsers reach the HTTP listener, with no slash at its end. A login
	// that names no redirect URI ends at /oauth/callback/SERVER there.
	PublicURL string
	// Version is what servers are told is toolpool's version.
	Version string
	// MemoryLimit is the bytes that the process should stay within, or 0 for 2 GiB. Half
	// is for requests and results in flight, and a quarter for what the store keeps in
	// memory. The pool does not set Go's own limit.
	MemoryLimit int64
}

// Pool is safe for concurrent use. End it with [Pool.Shutdown].
type Pool struct {
	host   upstream.Host
	lookUp func(ctx context.Context, network, host string) ([]netip.Addr, error)
	store  store.Store
	vault  *auth.ClosingVault
	events *eventlog.Log[Event]
	calls  Calls

	hasStoreKey bool
	userEvents  userEvents

	// open ends when new calls are refused, and life when running ones are cut off.
	open, life  context.Context
	refuse, end context.CancelFunc
	requests    sync.WaitGroup
	workers     sync.WaitGroup
	shutdown    sync.Once

	// mu is taken before any server's.
	mu      sync.RWMutex
	servers map[string]*server
}

// New returns a pool without servers. Add them with [Pool.Configure].
func New(options Options) (*Pool, error) {
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	limit := int64(budget.DefaultLimit)
	if options.MemoryLimit > 0 {
		limit = options.MemoryLimit
	}
	shared, vault, err := openStore(options, int(min(limit/4, math.MaxInt)), logger)
	if err != nil {
		return nil, err
	}
	closing := auth.NewClosingVault(vault)
	p := &Pool{
		host:    upstream.Host{Version: cmp.Or(options.Version, "dev"), PublicURL: options.PublicURL, Vault: closing, Logger: logger, Budget: budget.New(limit / 2)},
		store:   shared,
		lookUp:  net.DefaultResolver.LookupNetIP,
		vault:   closing,
		events:  eventlog.New[Event](),
		servers: map[string]*server{},
	}
	p.calls.pool, p.calls.records.pool, p.calls.started.pool, p.calls.waiting.pool = p, p, p, p
	p.hasStoreKey = options.StoreKey != ""
	p.open, p.refuse = context.WithCancel(context.Background())
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

// Configure makes the pool match config, without waiting for any server. Servers
// that are unchanged, or only retuned, keep their sessions, and those that are
// down are tried at once. The pool keeps config, which must not be changed after.
func (p *Pool) Configure(config Config) Changes {
	orDefault(&config.IdempotencyTTL, 10*time.Minute)
	p.calls.keyTTL.Store(int64(config.IdempotencyTTL))
	orDefault(&config.CallTTL, 24*time.Hour)
	p.calls.callTTL.Store(int64(config.CallTTL))
	defer p.calls.started.configured()

	p.mu.Lock()
	defer p.mu.Unlock()
	var changes Changes
	if p.draining() {
		return changes
	}
	for _, name := range slices.Sorted(maps.Keys(p.servers)) {
		if _, kept := config.Servers[name]; !kept && p.servers[name].remove("It was removed from the configuration.") {
			changes.Removed = append(changes.Removed, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Servers)) {
		s, known := p.servers[name]
		if !known {
			s = newServer(p, name)
			p.servers[name] = s
		}
		s.configure(newSettings(config.Servers[name]), &changes)
		if !known {
			p.workers.Go(s.supervise)
			s.users.resealLogins()
		}
	}
	return changes
}

// Shutdown refuses new and queued calls, and lets running ones finish until ctx ends. Then
// it hands started calls over, closes every session, waits for every child process, and ends all watches.
func (p *Pool) Shutdown(ctx context.Context) {
	defer context.AfterFunc(ctx, p.end)()
	p.shutdown.Do(func() {
		const cause = "toolpool is shutting down."
		p.mu.Lock()
		p.refuse()
		p.vault.Drain()
		servers := slices.Collect(maps.Values(p.servers))
		p.mu.Unlock()

		removeAll := sync.OnceFunc(func() {
			for _, s := range servers {
				s.remove(cause)
			}
		})
		for _, s := range servers {
			s.drain(cause)
		}
		defer context.AfterFunc(p.life, removeAll)()
		p.calls.started.handOver()
		p.requests.Wait()
		removeAll()
		p.workers.Wait()
		p.end()
		p.vault.Close()
		p.store.Close()
		p.events.Close()
	})
}

func (p *Pool) draining() bool { return p.open.Err() != nil }

// enter starts a request, which must end with p.requests.Done unless it is refused.
func (p *Pool) enter(name string) (*server, *Failure) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.draining() {
		return nil, shuttingDown()
	}
	s := p.servers[name]
	if s == nil {
		return nil, serverNotFound(name)
	}
	p.requests.Add(1)
	return s, nil
}

func (p *Pool) find(name string) (*server, *Failure) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if s := p.servers[name]; s != nil {
		return s, nil
	}
	return nil, serverNotFound(name)
}

func serverNotFound(name string) *Failure {
	return refusal(classify.ServerNotFound, "No server is named %.256q.", name)
}

func shuttingDown() *Failure { return refusal(classify.ShuttingDown, "toolpool is shutting down.") }

// ServerNames returns the names of all servers, sorted.
func (p *Pool) ServerNames() []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.Sorted(maps.Keys(p.servers))
}

// Servers describes all servers, ordered by name.
func (p *Pool) Servers() []Status { return View{pool: p}.Servers() }

// Server describes one server.
func (p *Pool) Server(name string) (ServerDetail, error) { return View{pool: p}.Server(name) }

// AllowCaller counts one request against a caller's rate limit, which replicas with a
// store share. Past the limit it fails as RATE_LIMITED. A burst of 0 stands for one
// second's worth, so that a rate and a burst of 0 are no limit. If caller has a NUL, what
// follows it picks a count of its own, such as a user's.
func (p *Pool) AllowCaller(ctx context.Context, caller string, perSecond float64, burst int) error {
	if burst <= 0 && perSecond <= 0 {
		return nil
	} else if burst <= 0 {
		burst = int(min(math.Ceil(perSecond), math.MaxInt32))
	}
	wait := p.store.Allow(ctx, caller, perSecond, burst)
	if wait <= 0 {
		return nil
	}
	name, _, _ := strings.Cut(caller, "\x00")
	failure := refusal(classify.RateLimited, "Caller %q is over its limit of %g requests a second.", name, perSecond)
	return failure.after(wait, "The next is allowed")
}
