package compat

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const (
	firstRelease = "b0aee08"
	root         = "../../.."
	peerPackage  = "./internal/test/compat/testdata"
)

// buildFirstRelease returns the path of the peer program, as built in the release's own tree.
func buildFirstRelease(t *testing.T) string {
	git := exec.CommandContext(t.Context(), "git", "-C", root, "archive", firstRelease)
	var complaint bytes.Buffer
	git.Stderr = &complaint
	archive, err := git.Output()
	if err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("this test needs git, and a clone that has commit %s: %v: %s", firstRelease, err, &complaint)
	}
	tree := t.TempDir()
	unpack(t, archive, tree)
	check(t, os.CopyFS(filepath.Join(tree, peerPackage), os.DirFS("testdata")))

	// Not -trimpath: it would compile the standard library and every dependency again.
	program := filepath.Join(tree, "peer.exe")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, peerPackage)
	build.Dir, build.Env = tree, append(os.Environ(), "GOWORK=off")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("the peer does not build against the first release: %v\n%s", err, output)
	}
	return program
}

func unpack(t *testing.T, archive []byte, dir string) {
	for files := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		switch path := filepath.Join(dir, header.Name); header.Typeflag {
		case tar.TypeDir:
			check(t, os.MkdirAll(path, 0o700))
		case tar.TypeReg:
			content, err := io.ReadAll(files)
			check(t, errors.Join(err, os.WriteFile(path, content, 0o600)))
		}
	}
}
