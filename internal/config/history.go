package config

import (
	"time"

	"github.com/toolpool/toolpool/internal/config/syntax"
	"github.com/toolpool/toolpool/internal/config/units"
	"github.com/toolpool/toolpool/internal/history"
)

// History is the history key. It is the zero value if the file leaves that out.
type History struct {
	// On or Off is set if the file has the key.
	On, Off bool
	Keep    time.Duration
	MaxSize int
}

func (r *reader) history(n *node) {
	h := &r.file.History
	*h = History{On: true, Keep: history.DefaultKeep, MaxSize: history.DefaultMaxBytes}
	if n.Kind != syntax.Scalar {
		r.object(n, r.warn, keys{
			"keep":     func(n *node) { r.tune(n, seconds(&h.Keep)) },
			"max_size": func(n *node) { r.tune(n, size(&h.MaxSize)) },
		})
	} else if on, ok := units.ParseBool(r.word(n)); !ok {
		r.fail(n, "expected on, off, or a map with keep and max_size")
	} else if !on {
		*h = History{Off: true}
	}
}

func (r *reader) auditLog(n *node) {
	if r.file.AuditLog = r.word(n); r.file.AuditLog != history.Stderr {
		r.file.AuditLog = r.path(n)
	}
}

func (p *printer) history(h History) {
	if h.Off {
		p.line("history: off")
	} else if h.On {
		p.section("history", func() {
			p.value("keep", units.FormatDuration(h.Keep))
			p.value("max_size", units.FormatSize(h.MaxSize))
		})
	}
}
