package gateway

import (
	"context"

	"github.com/toolpool/toolpool/internal/access"
)

// Listeners says where the fronts listen, as HOST:PORT or unix:PATH, and at which URL
// clients reach HTTP. Each may be empty.
type Listeners struct{ GRPC, HTTP, PublicURL string }

// Service describes toolpool to one caller.
type Service struct {
	Listeners
	Version            string
	HasTLS, HasCallers bool
	Who                access.Principal
}

// GetService tells any caller about toolpool, and whom it takes them for.
func (g *Gateway) GetService(ctx context.Context, req Request) (service Service, err error) {
	op := &operation{Request: req, name: "get_service", needs: needsCaller}
	err = g.run(ctx, op, func() error {
		service = Service{Listeners: g.opts.Listeners, Version: g.Version(), HasTLS: g.opts.HasTLS, HasCallers: !g.callers.Load().Open(), Who: op.Who}
		return nil
	})
	return service, err
}
