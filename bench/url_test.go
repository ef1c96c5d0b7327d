package main

import (
	"crypto/tls"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leash/leash/internal/redisurl"
)

// meaning is what a URL decides, apart from tuning.
type meaning struct {
	Addresses                    []string
	Login, SentinelLogin         [2]string
	Master, ClientName, CertName string
	DB                           int
	RESP2, TLS, Unverified       bool
	Dial, Write                  time.Duration // -1 for no limit
}

func (m meaning) withTLS(config *tls.Config) meaning {
	if config != nil {
		m.TLS, m.CertName, m.Unverified = true, config.ServerName, config.InsecureSkipVerify
	}
	return m
}

// login is what go-redis sends.
func login(user, password string, evenEmpty bool) [2]string {
	if password == "" && !evenEmpty {
		return [2]string{}
	}
	return [2]string{user, password}
}

// goRedisMeaning asks the parser that an application with this URL would use.
func goRedisMeaning(text string) (meaning, bool) {
	if o, err := redis.ParseURL(text); err == nil {
		return meaning{
			Addresses: []string{o.Addr}, Login: login(o.Username, o.Password, o.AuthEmptyPassword), ClientName: o.ClientName,
			DB: o.DB, RESP2: o.Protocol == 2, Dial: o.DialTimeout, Write: o.WriteTimeout,
		}.withTLS(o.TLSConfig), true
	}
	if o, err := redis.ParseFailoverURL(text); err == nil && o.MasterName != "" {
		return meaning{
			Addresses: o.SentinelAddrs, Login: login(o.Username, o.Password, o.AuthEmptyPassword), ClientName: o.ClientName,
			SentinelLogin: login(o.SentinelUsername, o.SentinelPassword, o.SentinelAuthEmptyPassword), Master: o.MasterName,
			DB: o.DB, RESP2: o.Protocol == 2, Dial: o.DialTimeout, Write: o.WriteTimeout,
		}.withTLS(o.TLSConfig), true
	}
	// A Cluster has one database, and this parser does not look at the path.
	if o, err := redis.ParseClusterURL(text); err == nil && !strings.Contains(text, "/2") {
		return meaning{
			Addresses: o.Addrs, Login: login(o.Username, o.Password, o.AuthEmptyPassword), ClientName: o.ClientName,
			RESP2: o.Protocol == 2, Dial: o.DialTimeout, Write: o.WriteTimeout,
		}.withTLS(o.TLSConfig), true
	}
	return meaning{}, false
}

func leashMeaning(text string) (meaning, error) {
	limit := func(d time.Duration) time.Duration {
		if d > 24*365*time.Hour {
			return -1
		}
		return d
	}
	o, err := redisurl.Parse(text)
	return meaning{
		Addresses: o.InitAddress, Login: [2]string{o.Username, o.Password}, ClientName: o.ClientName,
		SentinelLogin: [2]string{o.Sentinel.Username, o.Sentinel.Password}, Master: o.Sentinel.MasterSet,
		DB: o.SelectDB, RESP2: o.AlwaysRESP2, Dial: limit(o.Dialer.Timeout), Write: limit(o.ConnWriteTimeout),
	}.withTLS(o.TLSConfig), err
}

// parameterNames derives the names from go-redis's option structs, so that a new parameter there fails the test.
func parameterNames() []string {
	names := []string{"skip_verify", "tls_verify_node_host", "idle_timeout", "max_conn_age", "disableIdentity", "identitySuffix"}
	wordStart := regexp.MustCompile(`([a-z])([A-Z])`)
	for _, options := range []reflect.Type{
		reflect.TypeFor[redis.Options](), reflect.TypeFor[redis.ClusterOptions](), reflect.TypeFor[redis.FailoverOptions](),
	} {
		for field := range options.Fields() {
			names = append(names, strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2")))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestGoRedisURLsMeanTheSame(t *testing.T) {
	compared := 0
	compare := func(text string) {
		want, valid := goRedisMeaning(text)
		if !valid {
			return
		}
		compared++
		if got, err := leashMeaning(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s:\n got %+v and error %v\nwant %+v", text, got, err, want)
		}
	}
	// Each has something that leash's own grammar lacks: where both allow a URL, leash's meaning stands.
	for _, base := range []string{
		"redis://?", "redis://:p@/2?", "redis://u@cache?", "redis://cache//2/?", "redis://u:@[::1]?pool_size=5&",
		"rediss://u:p%40@cache:6380/2?read_timeout=6s&", "rediss://10.0.0.1?addr=b:2&addr=[::1]:3&max_redirects=3&",
		"redis://s1:26379?master_name=m&", "redis://su@s1?master_name=m&username=u&",
		"rediss://su:sp@s1:26379/2?master_name=m&addr=s2:26379&username=u&password=p%26&",
		"unix://u:p@/run/redis.sock?pool_fifo=1&", "unix://localhost/run/redis.sock?",
	} {
		compare(base + "#note")
		for _, name := range parameterNames() {
			for _, value := range []string{"", "0", "1", "2", "+2", "3", "-1", "0s", "-2s", "1.5s", "1m30s", "true", "false", "b:2"} {
				compare(base + name + "=" + url.QueryEscape(value))
				if name != "master_name" { // a blank one leaves nothing to connect to
					compare(base + name + "=1&" + name + "=" + url.QueryEscape(value))
				}
			}
			if _, err := redisurl.Parse(base + name + "x=1"); err == nil {
				t.Errorf("%s%sx=1 is accepted", base, name)
			}
		}
	}
	for _, text := range []string{
		"redis://cache", "rediss://u:p@cache:6380/2?db=3&protocol=2&client_name=billing&skip_verify=true",
		"redis://a:1?addr=b:2&dial_timeout=1s&write_timeout=2m&max_retries=3", "unix:///run/redis.sock?db=2",
	} {
		compare(text)
	}
	if compared < 5000 {
		t.Errorf("go-redis accepted only %d of the URLs", compared)
	}
}
