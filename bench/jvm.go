package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

//go:embed java/pom.xml java/src
var javaSource embed.FS

// jvm is the running Java peer. Peer.java describes the protocol.
type jvm struct {
	process  *os.Process
	requests io.Writer
	replies  *bufio.Reader
	versions url.Values
}

func startJVM(tb testing.TB) (*jvm, error) {
	target, err := buildPeer()
	if err != nil {
		return nil, err
	}
	classPath := filepath.Join(target, "classes") + string(os.PathListSeparator) + filepath.Join(target, "dependency", "*")
	// The throughput collector and a fixed heap suit Redisson better than the defaults of a small machine.
	cmd := exec.Command("java", "-XX:+UseParallelGC", "-Xms1g", "-Xmx1g", "-Dslf4j.internal.verbosity=ERROR", "-cp", classPath, "Peer")
	cmd.Stderr = os.Stderr
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	j := &jvm{process: cmd.Process, requests: requests, replies: bufio.NewReader(replies)}
	j.versions, err = j.ask(0, "version")
	return j, err
}

// ask sends a request that should take about length. A peer that takes far longer is killed.
func (j *jvm) ask(length time.Duration, format string, args ...any) (url.Values, error) {
	defer time.AfterFunc(length+time.Minute, func() { _ = j.process.Kill() }).Stop()
	if _, err := fmt.Fprintf(j.requests, format+"\n", args...); err != nil {
		return nil, fmt.Errorf("the Java peer is gone: %w", err)
	}
	line, err := j.replies.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("the Java peer died or hung: %w", err)
	}
	words, ok := strings.CutPrefix(line, "ok ")
	if !ok {
		return nil, errors.New(strings.TrimSpace(line))
	}
	return url.ParseQuery(strings.Join(strings.Fields(words), "&"))
}

// buildPeer returns Maven's target directory. It is cached under the hash of the source.
func buildPeer() (string, error) {
	hash := sha256.New()
	err := fs.WalkDir(javaSource, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := javaSource.ReadFile(path)
		hash.Write(data)
		return err
	})
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "leash-bench")
	target := filepath.Join(cache, fmt.Sprintf("%x", hash.Sum(nil)[:8]))
	if _, err := os.Stat(target); err == nil {
		return target, nil
	}

	// Built aside and renamed, so that an interrupted build is never taken for a whole one.
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(cache, "build")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.CopyFS(work, javaSource); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	maven := exec.CommandContext(ctx, "mvn", "--quiet", "--batch-mode", "compile", "dependency:copy-dependencies")
	maven.Dir = filepath.Join(work, "java")
	if out, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("mvn: %w\n%s", err, out)
	}
	return target, os.Rename(filepath.Join(maven.Dir, "target"), target)
}
