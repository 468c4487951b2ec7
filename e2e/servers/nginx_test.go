package servers_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
  log_format brief '$server_protocol on connection $connection';
  access_log access.log brief;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  scgi_temp_path scgi;
  uwsgi_temp_path uwsgi;
  proxy_http_version 1.1;
  proxy_buffering off;
  proxy_set_header Host $http_host;
  proxy_set_header Connection "";
  %s
}`

// nginx runs in dir with these directives in its http block. ADDRESS in them
// stands for a free address, which it returns.
func nginx(t *testing.T, dir, directives string) string {
	addr, err := harness.FreeAddr()
	must(t, err)
	config := filepath.Join(dir, "nginx.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, strings.ReplaceAll(directives, "ADDRESS", addr)), 0o600))
	harness.Run(t, exec.Command("nginx", "-p", dir, "-c", config, "-e", "stderr"))
	wait.Until(t, "nginx to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr
}

// Without its cookie, a request goes to the next of two servers in turn.
func TestNginxPinsSessionsWithACookie(t *testing.T) {
	t.Parallel()
	addr := nginx(t, t.TempDir(), fmt.Sprintf(`
		upstream either { server %[1]s; server %[2]s; }
		map $upstream_addr $pin { %[1]s a; %[2]s b; }
		map $cookie_LB $pinned { a %[1]s; b %[2]s; default either; }
		server {
		  listen ADDRESS;
		  location / { proxy_pass http://$pinned; add_header Set-Cookie "LB=$pin; Path=/"; }
		}`, listen(t, newTill().handler(false)), listen(t, newTill().handler(false))))
	c := serve(t, at("http://"+addr), nil)

	equal(t, "counts", c.tallies("", "a", "b", "", "a", "b", "a"), "1112223")
	equal(t, "generation", c.server().Sessions[0].Generation, 1)
}
