package link

import (
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
)

const urlForm = "write redis://[user:password@]host:port[,host:port][/db][?master_set=NAME], " +
	"with any @ / ? # % in the password percent-encoded"

const (
	duration = `^([0-9.]+(ns|us|µs|ms|s|m|h))+$`
	anything = ``
)

// parameters lists what a URL may set: the pattern of each value, and an example of it.
var parameters = map[string]struct{ pattern, example string }{
	"addr":              {`.`, "host:6379"},
	"client_cache":      {`^[01]$`, "0"},
	"client_name":       {`^[!-~]*$`, "billing"},
	"db":                {`^[0-9]{1,9}$`, "2"},
	"dial_timeout":      {duration, "5s"},
	"master_set":        {`.`, "mymaster"},
	"max_retries":       {`^[0-9]+$`, "0"},
	"protocol":          {`^[23]$`, "2"},
	"sentinel_password": {anything, ""},
	"sentinel_username": {anything, ""},
	"skip_verify":       {`^(|1|0|true|false)$`, "true"},
	"write_timeout":     {duration, "5s"},
}

// ParseURL reads a Redis URL, a bare host:port, or either with a comma-separated list of hosts.
// No error quotes a part of the URL that could be a piece of a badly escaped password.
func ParseURL(text string) (rueidis.ClientOption, error) {
	u, hosts, err := splitURL(strings.TrimSpace(text))
	if err != nil {
		return rueidis.ClientOption{}, err
	}
	query, err := checkedQuery(u.RawQuery)
	if err != nil {
		return rueidis.ClientOption{}, err
	}
	query["addr"] = append(hosts, query["addr"]...)
	u.RawQuery = query.Encode()
	options, err := rueidis.ParseURL(u.String())
	if err != nil {
		return rueidis.ClientOption{}, errs.Invalid("the URL has a bad database number or timeout: %s", urlForm)
	}
	if err := checkParts(u, query, options); err != nil {
		return rueidis.ClientOption{}, err
	}
	if options.TLSConfig != nil && !isEndpoint(options) {
		options.TLSConfig.ServerName = "" // each node is checked against its own address
	}
	options.Sentinel.TLSConfig = options.TLSConfig
	options.Sentinel.Username = query.Get("sentinel_username")
	options.Sentinel.Password = query.Get("sentinel_password")
	return options, nil
}

// isEndpoint reports whether one host name stands for all nodes. A managed Cluster announces
// its nodes by IP address, and has a certificate for that name only.
func isEndpoint(options rueidis.ClientOption) bool {
	_, notIP := netip.ParseAddr(options.TLSConfig.ServerName)
	return notIP != nil && len(options.InitAddress) == 1 && options.Sentinel.MasterSet == ""
}

var hostName = regexp.MustCompile(`^[\pL\pN._-]+$`)

// checkParts refuses what rueidis has parsed, but cannot be what the user meant.
func checkParts(u *url.URL, query url.Values, options rueidis.ClientOption) error {
	_, hasPassword := u.User.Password()
	switch {
	case options.SelectDB < 0:
		return errs.Invalid("the URL's database number is negative")
	case options.Username != "" && !hasPassword:
		// Some clients take a lone word for the password.
		return errs.Invalid("the URL has one word before its @: write :password@, or user:@ for a user without a password")
	case !query.Has("master_set") && (query.Has("sentinel_username") || query.Has("sentinel_password")):
		return errs.Invalid("the URL has a login for Sentinels, but no master_set=NAME")
	case u.Scheme == "unix" && len(options.InitAddress) > 1:
		return errs.Invalid("a unix URL names one socket, and no hosts")
	case u.Scheme == "unix":
		return nil
	}
	for _, address := range options.InitAddress {
		// An error in dialling would quote the host, which may be "password=..." in another client's syntax.
		host, port, _ := net.SplitHostPort(address)
		if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
			return errs.Invalid("the URL has a bad host: %s", urlForm)
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return errs.Invalid("the URL has a bad port: %s", urlForm)
		}
	}
	return nil
}

// splitURL returns the URL with its first host only, and the other hosts.
func splitURL(text string) (*url.URL, []string, error) {
	scheme, rest, found := strings.Cut(text, "://")
	if !found {
		scheme, rest = "redis", text
	}
	scheme = strings.ToLower(scheme)
	if !slices.Contains([]string{"redis", "rediss", "valkey", "valkeys", "unix"}, scheme) {
		return nil, nil, errs.Invalid("the URL's scheme must be redis, rediss, valkey, valkeys or unix: %s", urlForm)
	}
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	hosts := strings.Split(rest[start:end], ",")
	for i := range hosts {
		hosts[i] = strings.TrimSpace(hosts[i])
	}
	u, err := url.Parse(scheme + "://" + rest[:start] + hosts[0] + rest[end:])
	switch {
	case err != nil || strings.Contains(rest, "#") || scheme != "unix" && strings.Contains(u.Path, "@"):
		return nil, nil, errs.Invalid("the URL is malformed: %s", urlForm)
	case scheme == "unix" && (u.Path == "" || u.Host != ""):
		return nil, nil, errs.Invalid("the URL names no socket: write unix:///path/to/redis.sock")
	case scheme != "unix" && slices.Contains(hosts, ""):
		return nil, nil, errs.Invalid("the URL names no host: %s", urlForm)
	}
	return u, hosts[1:], nil
}

func checkedQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, errs.Invalid("the URL's parameters are malformed: %s", urlForm)
	}
	for name, values := range query {
		parameter, known := parameters[name]
		if !known {
			shown := strconv.Quote(name)
			if strings.Contains(raw, "@") || query.Has("sentinel_password") {
				shown = "(not shown, as it may be part of a password)"
			}
			return nil, errs.Invalid("unknown URL parameter %s: the known ones are %s",
				shown, strings.Join(slices.Sorted(maps.Keys(parameters)), ", "))
		}
		for _, value := range values {
			if !regexp.MustCompile(parameter.pattern).MatchString(value) {
				return nil, errs.Invalid("bad URL parameter %s: write it as in %s=%s", name, name, parameter.example)
			}
		}
	}
	return query, nil
}
