package server

import "github.com/toolpool/toolpool/internal/access"

// Caller is one client that may use the service. Set Token or ClientCertName.
type Caller = access.Caller
