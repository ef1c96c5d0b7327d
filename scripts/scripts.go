// Package scripts embeds the Lua that Redis runs for leash: one file for each atomic step,
// with its contract at the top. Its Go API is for this module only and may change.
package scripts

import (
	"crypto/sha1" //nolint:gosec // Redis names a script by its SHA-1
	"embed"
	"encoding/hex"
	"strings"
)

//go:embed */*.lua
var files embed.FS

// Script is a script ready to send.
type Script struct {
	Source string
	SHA    string
	// Combined, unless nil, runs many calls of this script in one. Step is this script's number in it, from 1.
	Combined *Script
	Step     int
}

// Load returns the script in the file name+".lua", such as "lock/acquire", and panics if there is none.
func Load(name string) *Script {
	return newScript(expand(name, map[string]bool{}))
}

// LoadCombinable loads a kind's acquire and release, whose calls may share one call of their Combined script.
func LoadCombinable(kind string) (acquire, release *Script) {
	acquire, release = Load(kind+"/acquire"), Load(kind+"/release")
	combined := Combine(acquire, release)
	acquire.Combined, acquire.Step = combined, 1
	release.Combined, release.Step = combined, 2
	return acquire, release
}

// Combine returns the script that runs any number of acquires and releases in one call: see combine/steps.lua.
// Each of the two becomes a function whose parameters are named as the globals that it reads.
func Combine(acquire, release *Script) *Script {
	return newScript("local function acquire(KEYS, ARGV)\n" + acquire.Source + "end\n" +
		"local function release(KEYS, ARGV)\n" + release.Source + "end\n" + Load("combine/steps").Source)
}

func newScript(source string) *Script {
	sum := sha1.Sum([]byte(source)) //nolint:gosec // as above
	return &Script{Source: source, SHA: hex.EncodeToString(sum[:])}
}

// expand returns a script's source without its comment lines. It replaces the line "--step x" by steps/x.lua, which starts
// every script of that step. It replaces the first line "--include x" by the library lib/x.lua, and drops any later one.
// A script puts its includes after its fast path, because Lua pays for defining a function on every run.
func expand(name string, included map[string]bool) string {
	if included[name] {
		return ""
	}
	included[name] = true
	text, err := files.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	var source strings.Builder
	for line := range strings.Lines(string(text)) {
		switch word, file, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " "); {
		case word == "--step":
			source.WriteString(expand("steps/"+file, included))
		case word == "--include":
			source.WriteString(expand("lib/"+file, included))
		case !strings.HasPrefix(strings.TrimSpace(line), "-- "):
			source.WriteString(line)
		}
	}
	return source.String()
}
