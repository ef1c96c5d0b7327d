package redistest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"testing"
)

const binaryEnv = "LEASH_TEST_SERVER"

var (
	versionPattern = regexp.MustCompile(`\bv=(\d+)\.`)
	majorVersions  sync.Map // binary path to int
)

// Available reports whether there is a server binary to start.
func Available() bool {
	_, err := findProgram("redis-server", binaryEnv)
	return err == nil
}

func findProgram(name, variable string) (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	if err != nil {
		return "", err
	}
	// Servers run in their own directories.
	return filepath.Abs(path)
}

func requireBinary(tb testing.TB) string {
	tb.Helper()
	return requireProgram(tb, "redis-server", binaryEnv)
}

// requireProgram skips only where nobody asked for a real server: a green run
// in CI, or with a mistyped path, must not mean that nothing ran.
func requireProgram(tb testing.TB, name, variable string) string {
	tb.Helper()
	path, err := findProgram(name, variable)
	if err == nil {
		return path
	}
	const format = "this test needs a real server: install %s or set $%s (%v)"
	if os.Getenv("CI") != "" || os.Getenv(variable) != "" {
		tb.Fatalf(format, name, variable, err)
	}
	tb.Skipf(format, name, variable, err)
	return ""
}

func majorVersion(tb testing.TB, binary string) int {
	tb.Helper()
	if major, ok := majorVersions.Load(binary); ok {
		return major.(int)
	}
	out, err := exec.Command(binary, "--version").CombinedOutput()
	match := versionPattern.FindSubmatch(out)
	if err != nil || match == nil {
		tb.Fatalf("%s --version printed %q (error: %v)", binary, out, err)
	}
	major, _ := strconv.Atoi(string(match[1])) // the pattern admits only digits
	majorVersions.Store(binary, major)
	return major
}
