// Package leashotel reports what a leash.Client does as OpenTelemetry metrics and spans.
//
//	client, err := leash.Open(url, leash.WithObserver(leashotel.NewObserver()))
//
// Spans carry the name of the lock or sequence. Metrics do not, unless [WithNameLabel] says so,
// because each name would be a time series. docs/metrics.md lists both.
package leashotel

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/leash/leash"
)

const scope = "github.com/leash/leash/leashotel"

// Option adjusts an observer.
type Option func(*settings)

type settings struct {
	meters  metric.MeterProvider
	tracers trace.TracerProvider
	label   func(name string) string
}

// WithMeterProvider sets where metrics go. The default, and nil, is the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(s *settings) { s.meters = provider }
}

// WithTracerProvider sets where spans go. The default, and nil, is the global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(s *settings) { s.tracers = provider }
}

// WithNameLabel gives metrics the attribute leash.name, with the value that label returns for a name,
// or none for "". Have it return few values, such as "stock" for every "stock:ID".
// It is called from many goroutines, and must always give one name the same value.
func WithNameLabel(label func(name string) string) Option {
	return func(s *settings) { s.label = label }
}

// NewObserver returns a function for [leash.WithObserver]. Clients may share it.
// If a provider refuses an instrument, the error goes to [otel.Handle].
func NewObserver(opts ...Option) func(context.Context, leash.Event) {
	var s settings
	for _, opt := range opts {
		opt(&s)
	}
	if s.meters == nil {
		s.meters = otel.GetMeterProvider()
	}
	if s.tracers == nil {
		s.tracers = otel.GetTracerProvider()
	}
	instruments, err := newInstruments(s.meters.Meter(scope), s.label)
	if err != nil {
		otel.Handle(err)
	}
	tracer := s.tracers.Tracer(scope)
	return func(ctx context.Context, e leash.Event) {
		outcome := outcomeOf(e.Err)
		instruments.record(ctx, e, outcome)
		recordSpan(ctx, tracer, e, outcome)
	}
}
