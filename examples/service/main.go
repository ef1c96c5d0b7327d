// Service is a small shop that sells each item under a lock, and gives each sale a number.
// It shows what goes around leash in production: logs, metrics, a readiness check and a graceful stop.
//
//	go run . -redis localhost:6379
//	curl -X POST localhost:8080/buy/bird
//	curl localhost:8080/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/leash/leash"
	"github.com/leash/leash/leashotel"
)

// stopWithin must be shorter than the time that the platform leaves between SIGTERM and SIGKILL.
const stopWithin = 20 * time.Second

func main() {
	address := flag.String("listen", "localhost:8080", "where to serve HTTP")
	redisURL := flag.String("redis", "localhost:6379", "the URL of Redis")
	flag.Parse()
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
	if err == nil {
		err = serve(ctx, listener, *redisURL, log)
	}
	stop()
	if err != nil {
		log.Error("the service failed", "error", err)
		os.Exit(1)
	}
}

// serve runs the service until ctx ends.
func serve(ctx context.Context, listener net.Listener, redisURL string, log *slog.Logger) error {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return err
	}
	observer := leashotel.NewObserver(leashotel.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter))))

	// Open does not connect, so the service starts even while Redis is down. It is just not ready.
	client, err := leash.Open(redisURL, leash.WithLogHandler(log.Handler()), leash.WithObserver(observer))
	if err != nil {
		return err
	}
	shop := &shop{client: client, log: log}

	routes := http.NewServeMux()
	routes.HandleFunc("POST /buy/{item}", shop.buy)
	routes.HandleFunc("GET /ready", shop.ready)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 5 * time.Second}

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Info("serving", "address", listener.Addr().String())
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// HTTP stops first, so that the requests under way can still take their locks. Then leash waits for any other holds.
	log.Info("stopping", "holds", len(client.Holds()))
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopWithin)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace), client.Shutdown(grace))
}
