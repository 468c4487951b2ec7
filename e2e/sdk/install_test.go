// Package sdk_test installs the Python and TypeScript SDKs outside the checkout, and
// runs them, their adapters and the examples against the built binary.
package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
)

// scratch holds what the tests install.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "toolpool-sdk-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// runtime is an interpreter with an SDK installed, which happens on its first use.
type runtime struct {
	program string
	install func() (dir string, err error)
}

var (
	langchain    = runtime{pythonIn("langchain"), sync.OnceValues(installWheel)}
	openaiAgents = runtime{pythonIn("openai-agents"), sync.OnceValues(installFromGit)}
	node         = runtime{harness.Path(".tools/node22/bin/node"), sync.OnceValues(installTarball)}
)

func pythonIn(environment string) string {
	return harness.Path(".tools/sdk-" + environment + "/bin/python")
}

// command runs a script of the checkout, from a copy beside the installed package.
func (r runtime) command(t testing.TB, addr, script string, args ...string) *exec.Cmd {
	t.Helper()
	dir, err := r.install()
	must(t, err)
	cmd := exec.Command(r.program, append([]string{script}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "TOOLPOOL_ADDR="+addr, "PYTHONPATH="+filepath.Join(dir, "site"), "PYTHONUNBUFFERED=1",
		"OPENAI_AGENTS_DISABLE_TRACING=1", "LANGSMITH_TRACING=false", "LANGCHAIN_TRACING_V2=false")
	return cmd
}

const pipInstall = `"$PYTHON" -m pip install --quiet --no-index --no-deps --no-build-isolation --target site `

func installWheel() (string, error) {
	return install("wheel", pythonIn("langchain"), `
		dist=$PWD/dist
		(cd "$CHECKOUT/sdk/python" && "$PYTHON" -m hatchling build --target wheel --directory "$dist")
		`+pipInstall+`dist/toolpool-*.whl`)
}

// installFromGit makes a repository of its own, so that it tests what is not committed yet too.
func installFromGit() (string, error) {
	return install("git", pythonIn("openai-agents"), `
		mkdir -p repo/sdk && cp -R "$CHECKOUT/sdk/python" repo/sdk
		git init --quiet repo && git -C repo add . && git -C repo -c user.name=test -c user.email=test@example.com commit --quiet -m SDK
		`+pipInstall+`"toolpool @ git+file://$PWD/repo#subdirectory=sdk/python"`)
}

// installTarball links the frameworks, which the SDK's lock file pins, in place of a second install.
func installTarball() (string, error) {
	return install("tarball", "", `
		PATH=$CHECKOUT/.tools/node22/bin:$PATH modules=$CHECKOUT/sdk/typescript/node_modules
		npm pack --silent "$CHECKOUT/sdk/typescript"
		echo '{"type": "module"}' >package.json
		npm install --silent --prefer-offline --no-audit --ignore-scripts ./toolpool-*.tgz
		for name in ai @ai-sdk @openai; do ln -s "$modules/$name" node_modules; done`)
}

func install(name, python, script string) (string, error) {
	dir := filepath.Join(scratch, name)
	err := errors.Join(
		os.CopyFS(filepath.Join(dir, "python"), os.DirFS(harness.Path("e2e/sdk/python"))),
		os.CopyFS(filepath.Join(dir, "typescript"), os.DirFS(harness.Path("e2e/sdk/typescript"))),
		os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(harness.Path("examples"))))
	if err != nil {
		return "", err
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CHECKOUT="+harness.Path(""), "PYTHON="+python)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing from a %s: %w\n%s", name, err, output)
	}
	return dir, nil
}

// The tests and examples compile against the declarations that the tarball has.
func TestTypeScriptDeclarations(t *testing.T) {
	t.Parallel()
	modules := harness.Path("sdk/typescript/node_modules")
	output(t, node.command(t, "", modules+"/typescript/bin/tsc", "--project", "typescript", "--typeRoots", modules+"/@types"))
}

// output runs cmd, which has to succeed, and returns its stdout.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stdout strings.Builder
	cmd.Stdout = &stdout
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	must(t, harness.Run(t, cmd).Wait(ctx))
	return stdout.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
