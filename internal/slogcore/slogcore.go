// Package slogcore lets a zap.Logger write to a slog.Handler.
package slogcore

import (
	"context"
	"log/slog"

	"go.uber.org/zap/zapcore"
)

type core struct{ handler slog.Handler }

// New returns a Core that passes entries to the handler, with their fields as attributes.
func New(handler slog.Handler) zapcore.Core { return core{handler} }

// slogLevel relies on both scales having info at 0. Levels are one apart in zap, and four in slog.
func slogLevel(level zapcore.Level) slog.Level { return slog.Level(level) * 4 }

func (c core) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), slogLevel(level))
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.handler.WithAttrs(attributes(fields))}
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	record := slog.NewRecord(entry.Time, slogLevel(entry.Level), entry.Message, 0)
	record.AddAttrs(attributes(fields)...)
	return c.handler.Handle(context.Background(), record)
}

func (core) Sync() error { return nil }

func attributes(fields []zapcore.Field) []slog.Attr {
	attrs := make([]slog.Attr, 0, len(fields))
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		switch field.Type {
		case zapcore.SkipType:
		case zapcore.ErrorType: // stays an error, for a handler that calls errors.Is
			attrs = append(attrs, slog.Any(field.Key, field.Interface))
		default:
			field.AddTo(values)
			attrs = append(attrs, slog.Any(field.Key, values.Fields[field.Key]))
		}
	}
	return attrs
}
