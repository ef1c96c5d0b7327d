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
	_, err := findBinary()
	return err == nil
}

func findBinary() (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv(binaryEnv), "redis-server"))
	if err != nil {
		return "", err
	}
	// Servers run in their own directories.
	return filepath.Abs(path)
}

// requireBinary skips only where nobody asked for a real server: a green run
// in CI, or with a mistyped path, must not mean that nothing ran.
func requireBinary(tb testing.TB) string {
	tb.Helper()
	path, err := findBinary()
	if err == nil {
		return path
	}
	const format = "this test needs a real server: install redis-server or set $%s (%v)"
	if os.Getenv("CI") != "" || os.Getenv(binaryEnv) != "" {
		tb.Fatalf(format, binaryEnv, err)
	}
	tb.Skipf(format, binaryEnv, err)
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
