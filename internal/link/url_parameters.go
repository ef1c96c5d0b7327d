package link

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/leash/leash/internal/errs"
)

// valueForm is what a parameter's value may look like.
type valueForm struct {
	allows  func(string) bool
	example string
}

func pattern(expression, example string) valueForm {
	return valueForm{func(value string) bool { return regexp.MustCompile(expression).MatchString(value) }, example}
}

var (
	anyText     = valueForm{func(string) bool { return true }, ""}
	anyFlag     = pattern(`^(|1|0|true|false)$`, "true")
	anyNumber   = pattern(`^([+-]?[0-9]+)?$`, "10")
	anyTimeout  = valueForm{func(value string) bool { _, ok := goRedisTimeout(value); return ok }, "5s"}
	unitTimeout = pattern(`^([0-9.]+(ns|us|µs|ms|s|m|h))+$`, "5s")
)

// ownParameters are those of leash's own grammar.
var ownParameters = map[string]valueForm{
	"addr":              pattern(`.`, "host:6379"),
	"client_cache":      pattern(`^[01]$`, "0"),
	"client_name":       pattern(`^[!-~]*$`, "billing"),
	"db":                pattern(`^[0-9]{1,9}$`, "2"),
	"dial_timeout":      unitTimeout,
	"master_set":        pattern(`.`, "mymaster"),
	"max_retries":       pattern(`^[0-9]+$`, "0"),
	"protocol":          pattern(`^[23]$`, "2"),
	"sentinel_password": anyText,
	"sentinel_username": anyText,
	"skip_verify":       anyFlag,
	"write_timeout":     unitTimeout,
}

// goRedisParameters are the names, and the values of shared names, that go-redis 9 adds.
var goRedisParameters = map[string]valueForm{
	"auth_empty_password":          anyFlag,
	"db":                           pattern(`^(\+?[0-9]+)?$`, "2"),
	"dial_timeout":                 anyTimeout,
	"master_name":                  anyText,
	"password":                     anyText,
	"protocol":                     pattern(`^(-[0-9]+|\+?0*[0-3])?$`, "2"),
	"sentinel_auth_empty_password": anyFlag,
	"tls_verify_node_host":         anyFlag,
	"username":                     anyText,
	"write_timeout":                anyTimeout,

	// The rest tune go-redis's pools, retries and replica reads. They are checked, and have no effect.
	"conn_max_idle_time":              anyTimeout,
	"conn_max_lifetime":               anyTimeout,
	"conn_max_lifetime_jitter":        anyTimeout,
	"conn_max_lifetime_reap_interval": anyTimeout,
	"context_timeout_enabled":         anyFlag,
	"dialer_retries":                  anyNumber,
	"dialer_retry_timeout":            anyTimeout,
	"disableIdentity":                 anyFlag,
	"disable_identity":                anyFlag,
	"failing_timeout_seconds":         anyNumber,
	"identitySuffix":                  anyText,
	"identity_suffix":                 anyText,
	"idle_timeout":                    anyTimeout,
	"max_active_conns":                anyNumber,
	"max_concurrent_dials":            anyNumber,
	"max_conn_age":                    anyTimeout,
	"max_idle_conns":                  anyNumber,
	"max_redirects":                   anyNumber,
	"max_retries":                     anyNumber,
	"max_retry_backoff":               anyTimeout,
	"min_idle_conns":                  anyNumber,
	"min_retry_backoff":               anyTimeout,
	"pipeline_min_idle_conns":         anyNumber,
	"pipeline_pool_size":              anyNumber,
	"pipeline_read_buffer_size":       anyNumber,
	"pipeline_write_buffer_size":      anyNumber,
	"pool_fifo":                       anyFlag,
	"pool_size":                       anyNumber,
	"pool_timeout":                    anyTimeout,
	"read_buffer_size":                anyNumber,
	"read_only":                       anyFlag,
	"read_timeout":                    anyTimeout,
	"replica_only":                    anyFlag,
	"route_by_latency":                anyFlag,
	"route_by_latency_tolerance":      anyTimeout,
	"route_randomly":                  anyFlag,
	"unstable_resp3":                  anyFlag,
	"use_disconnected_replicas":       anyFlag,
	"write_buffer_size":               anyNumber,
}

func (f valueForm) allowsAll(values []string) bool {
	return f.allows != nil && !slices.ContainsFunc(values, func(value string) bool { return !f.allows(value) })
}

// checkQuery refuses a parameter that neither grammar allows.
func (a urlParts) checkQuery() error {
	for name, values := range a.query {
		form, known := goRedisParameters[name]
		if !known {
			form, known = ownParameters[name]
		}
		switch {
		case !known:
			shown := strconv.Quote(name)
			if strings.Contains(a.RawQuery, "@") || a.hasAny("password", "sentinel_password") {
				shown = "(not shown, as it may be part of a password whose ? or & must be percent-encoded)"
			}
			return errs.Invalid("unknown URL parameter %s: the known ones are %s, and those of go-redis 9",
				shown, strings.Join(slices.Sorted(maps.Keys(ownParameters)), ", "))
		case !form.allowsAll(values) && !ownParameters[name].allowsAll(values):
			return errs.Invalid("bad URL parameter %s: write it as in %s=%s", name, name, form.example)
		}
	}
	return nil
}
