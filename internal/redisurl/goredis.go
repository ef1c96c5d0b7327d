package redisurl

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
)

// noTimeout stands for a disabled timeout: here zero means the default, and a negative one has already passed.
const noTimeout = 100 * 365 * 24 * time.Hour

// needsGoRedis reports whether the URL has anything that leash's own grammar lacks. The two grammars disagree
// on a few URLs that both allow, as with a repeated parameter, and those must keep the meaning they have in leash.
func (a urlParts) needsGoRedis() bool {
	for name, values := range a.query {
		if !ownParameters[name].allowsAll(values) {
			return true
		}
	}
	_, hasPassword := a.User.Password()
	switch {
	case a.Fragment != "", a.User.Username() != "" && !hasPassword:
		return true
	case a.Scheme == "unix":
		return a.Host != ""
	}
	return a.Host == "" || strings.Count(a.Path, "/") > 1
}

// goRedisOptions rewrites the URL in leash's grammar, and adds what that cannot say.
func (a urlParts) goRedisOptions() (rueidis.ClientOption, error) {
	a.keepLastValues()
	hostsAreOwn := len(a.moreHosts) > 0 || a.query.Has("master_set")
	if err := a.moveLogins(); err != nil {
		return rueidis.ClientOption{}, err
	}
	if a.Scheme != "unix" {
		a.Path = "/" + strings.Trim(a.Path, "/")
	}
	for _, name := range []string{"dial_timeout", "write_timeout"} {
		if timeout, ok := goRedisTimeout(a.query.Get(name)); ok && timeout != 0 {
			a.query.Set(name, timeout.String())
		}
	}
	protocol, _ := strconv.Atoi(a.query.Get("protocol"))
	a.query.Set("protocol", strconv.Itoa(protocol))

	options, err := a.options()
	switch {
	case options.TLSConfig == nil:
	case a.isOn("tls_verify_node_host"):
		options.TLSConfig.ServerName = ""
	case !hostsAreOwn:
		options.TLSConfig.ServerName = cmp.Or(a.Hostname(), "localhost")
	}
	if a.query.Has("master_name") {
		options.Sentinel.Dialer.Timeout, options.Sentinel.ClientName = options.Dialer.Timeout, options.ClientName
	}
	return options, err
}

// keepLastValues leaves each parameter its last value, and drops it if that is blank.
func (a urlParts) keepLastValues() {
	for name, values := range a.query {
		switch last := values[len(values)-1]; {
		case name == "addr":
		case last == "":
			a.query.Del(name)
		default:
			a.query.Set(name, last)
		}
	}
}

// moveLogins puts the data servers' login before the @. With master_name, go-redis has the Sentinels' there.
func (a urlParts) moveLogins() error {
	user := a.User.Username()
	password, _ := a.User.Password()
	switch {
	case !a.query.Has("master_name"):
		if a.hasAny("username", "password") {
			return errs.Invalid("the URL parameters username and password need master_name=NAME: otherwise %s", urlForm)
		}
	case a.hasAny("master_set", "sentinel_username", "sentinel_password"):
		return errs.Invalid("a URL has master_name, with the Sentinels' login before its @, " +
			"or master_set, with sentinel_username and sentinel_password, but not both")
	default:
		a.query.Set("master_set", a.query.Get("master_name"))
		if password != "" || a.isOn("sentinel_auth_empty_password") {
			a.query.Set("sentinel_username", user)
			a.query.Set("sentinel_password", password)
		}
		user, password = a.query.Get("username"), a.query.Get("password")
	}
	a.User = nil // go-redis does not log in with a name alone, unless it is told to
	if password != "" || a.isOn("auth_empty_password") {
		a.User = url.UserPassword(user, password)
	}
	return nil
}

func (a urlParts) isOn(flag string) bool {
	on, _ := strconv.ParseBool(a.query.Get(flag))
	return on
}

// goRedisTimeout reads a duration, or whole seconds. Blank is the default, and zero or less is no limit.
func goRedisTimeout(value string) (timeout time.Duration, ok bool) {
	if value == "" {
		return 0, true
	}
	if seconds, err := strconv.ParseInt(value, 10, 64); err == nil {
		value = strconv.FormatInt(max(seconds, 0), 10) + "s"
	}
	timeout, err := time.ParseDuration(value)
	if timeout <= 0 {
		timeout = noTimeout
	}
	return timeout, err == nil
}
