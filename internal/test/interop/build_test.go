//go:build interop

package interop

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/leash/leash/internal/test/harness"
)

//go:embed peer/pom.xml peer/src
var peerSources embed.FS

// buildPeer returns the class path of the peer for a version of Redisson. It keeps the build for the next run.
func buildPeer(t *testing.T, version string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	cache = filepath.Join(cache, "leash-interop")
	built := filepath.Join(cache, version+"-"+sourceDigest(t))
	if _, err := os.Stat(built); err != nil {
		Equal(t, os.MkdirAll(cache, 0o755), nil)
		runMaven(t, version, built)
	}
	return filepath.Join(built, "classes") + string(os.PathListSeparator) + filepath.Join(built, "dependency", "*")
}

// runMaven builds beside the destination and then renames, so that no other run sees half a build.
func runMaven(t *testing.T, version, destination string) {
	t.Helper()
	work, err := os.MkdirTemp(filepath.Dir(destination), "build-")
	Equal(t, err, nil)
	defer func() { _ = os.RemoveAll(work) }()
	Equal(t, os.CopyFS(work, peerSources), nil)

	maven := exec.CommandContext(t.Context(), "mvn", "--batch-mode", "--quiet",
		"-Dredisson.version="+version, "compile", "dependency:copy-dependencies")
	maven.Dir = filepath.Join(work, "peer")
	maven.Env = append(os.Environ(), "MAVEN_OPTS=-XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"))
	if out, err := maven.CombinedOutput(); err != nil {
		t.Fatalf("building the peer needs Maven and a JDK of version 17 or later: %v\n%s", err, out)
	}
	if err := os.Rename(filepath.Join(maven.Dir, "target"), destination); err != nil {
		if _, missing := os.Stat(destination); missing != nil { // else another run was first
			t.Fatal(err)
		}
	}
}

func sourceDigest(t *testing.T) string {
	t.Helper()
	digest := sha256.New()
	Equal(t, fs.WalkDir(peerSources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := peerSources.ReadFile(path)
		fmt.Fprintf(digest, "%s %q\n", path, content)
		return err
	}), nil)
	return fmt.Sprintf("%x", digest.Sum(nil)[:8])
}
