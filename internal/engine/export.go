package engine

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/errs"
)

const (
	exportVersion = "leash1."
	// longestExport is above what the longest prefix, name and label make.
	longestExport = 4096
)

// exportedHold is what an export string says. Whoever has it may join that hold.
type exportedHold struct {
	key   string
	owner string
	token int64
	depth int // depth is the owner's, as its name tells.
}

// Export returns the string by which another service can re-enter the named hold in ctx.
func Export(ctx context.Context, name string) (string, error) {
	h := holdNamed(ctx, name)
	if h == nil {
		return "", errs.Wrap("export", name, fmt.Errorf("%w: %w by this context", errs.ErrInvalid, errs.ErrNotHeld))
	}
	if !h.kind.Exports {
		return "", errs.Wrap("export", name, errs.Invalid("only a hold of GetLock can be exported"))
	}
	h.markExported()
	err := h.addStandIns(ctx)

	g := h.grant
	g.keyState.mu.Lock()
	defer g.keyState.mu.Unlock()
	err = cmp.Or(h.checkLive(), err)
	if err != nil {
		return "", errs.Wrap("export", name, err)
	}
	exporter := g
	if h.depth() > g.owner.Depth {
		exporter = h.standIn.Load().grant
	}
	return exportedHold{key: g.key, owner: exporter.owner.Name, token: g.token}.encode(), nil
}

// markExported makes the grant renew as importers do, and the holds that are nested in h from now on take turns with them.
func (h *Hold) markExported() {
	g := h.grant
	g.keyState.mu.Lock()
	defer g.keyState.mu.Unlock()
	if h.checkLive() != nil {
		return // The grant may have passed to another caller.
	}
	g.importerDepth = max(g.importerDepth, h.depth()+1)
	g.exported.Store(g.kind.Joining != nil) // An importer has its importers' Driver already.
}

// Import returns a context through which this client can join the exported hold. It does no I/O.
func (e *Engine) Import(ctx context.Context, exported string) (context.Context, error) {
	if exported == "" {
		return ctx, nil
	}
	t, err := decodeExport(exported)
	if err == nil && !strings.HasPrefix(t.key, e.config.Prefix) {
		err = errs.Invalid("the exported lock lies outside this client's key prefix")
	}
	if err != nil {
		return ctx, fmt.Errorf("leash: import: %w", err)
	}
	c := &claim{engine: e, key: t.key, imported: &t}
	c.within(claimsOf(ctx))
	return context.WithValue(ctx, claimsKey{}, c), nil
}

// join makes the call an importer, which waits for a grant of its own beside the exported hold.
func (r request) join(t *exportedHold) (*Hold, error) {
	switch {
	case r.kind.Joining == nil:
		return nil, errs.Invalid("the context has imported this name as a lock")
	case r.options.Fencing != backend.Unfenced && t.token == 0:
		return nil, errs.Invalid("a fenced lock cannot nest in an unfenced hold")
	}
	r.kind, r.joins, r.detail = r.kind.Joining, t, t.owner
	return r.compete()
}

// encode gives the token, the key's length, the key, the owner and a checksum. docs/format.md has the details.
func (t exportedHold) encode() string {
	raw := binary.BigEndian.AppendUint64(nil, uint64(t.token))   //nolint:gosec // a token is positive
	raw = binary.BigEndian.AppendUint16(raw, uint16(len(t.key))) //nolint:gosec // prefix and name are bounded
	raw = append(raw, t.key+t.owner...)
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return exportVersion + base64.RawURLEncoding.EncodeToString(raw)
}

// decodeExport never quotes its input, which is a capability.
func decodeExport(exported string) (exportedHold, error) {
	if len(exported) > longestExport {
		return exportedHold{}, errs.Invalid("the export string has %d bytes, and the limit is %d", len(exported), longestExport)
	}
	text, found := strings.CutPrefix(exported, exportVersion)
	if !found {
		return exportedHold{}, errs.Invalid("the export string does not start with %q", exportVersion)
	}
	damaged := errs.Invalid("the export string is truncated or damaged")
	const head, tail = 8 + 2, 4
	raw, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(raw) < head+tail {
		return exportedHold{}, damaged
	}
	body, sum := raw[:len(raw)-tail], raw[len(raw)-tail:]
	keyEnd := head + int(binary.BigEndian.Uint16(body[8:]))
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(sum) || keyEnd == head || keyEnd > len(body) {
		return exportedHold{}, damaged
	}
	t := exportedHold{key: string(body[head:keyEnd]), owner: string(body[keyEnd:])}
	owner := backend.ParseOwner(t.owner)
	t.token, t.depth = int64(binary.BigEndian.Uint64(body)), owner.Depth //nolint:gosec // checked below
	if !owner.Ours || t.token < 0 || t.depth > 1<<20 {
		return exportedHold{}, damaged
	}
	return t, nil
}
