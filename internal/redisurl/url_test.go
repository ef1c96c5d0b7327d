package redisurl

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/link"
)

// describe lists the addresses, and then what differs from the defaults.
func describe(o rueidis.ClientOption) string {
	text := strings.Join(o.InitAddress, ",")
	add := func(name string, value any) {
		if shown := fmt.Sprint(value); shown != "" && shown != "0" && shown != "0s" && shown != "false" {
			text += " " + name + "=" + shown
		}
	}
	add("user", o.Username)
	add("password", o.Password)
	add("db", o.SelectDB)
	add("tls", o.TLSConfig != nil)
	add("unverified", o.TLSConfig != nil && o.TLSConfig.InsecureSkipVerify)
	add("resp2", o.AlwaysRESP2)
	add("name", o.ClientName)
	add("dial", o.Dialer.Timeout)
	add("write", o.ConnWriteTimeout)
	add("set", o.Sentinel.MasterSet)
	add("sentinelUser", o.Sentinel.Username)
	add("sentinelPassword", o.Sentinel.Password)
	add("sentinelTLS", o.Sentinel.TLSConfig != nil)
	return text
}

var goodURLs = map[string]string{
	"redis://cache:6380":                     "cache:6380",
	"redis://cache":                          "cache:6379",
	"redis://cache/":                         "cache:6379",
	"REDIS://cache":                          "cache:6379",
	"valkey://my_cache.example.com.":         "my_cache.example.com.:6379",
	" redis://cache\n":                       "cache:6379",
	"cache":                                  "cache:6379",
	"cache:6380":                             "cache:6380",
	":6380":                                  "localhost:6380",
	"[::1]:6380":                             "[::1]:6380",
	"redis://[::1]":                          "[::1]:6379",
	"redis://[fe80::1%25eth0]:1":             "[fe80::1%eth0]:1",
	"cache:6380/2":                           "cache:6380 db=2",
	"redis://cache?db=2":                     "cache:6379 db=2",
	"a:1,b:2,c":                              "a:1,b:2,c:6379",
	"redis://a:1, b:2":                       "a:1,b:2",
	"redis://[::1]:1,[::2]:2":                "[::1]:1,[::2]:2",
	"redis://a:1?addr=b:2&addr=c:3":          "a:1,b:2,c:3",
	"redis://:secret@cache":                  "cache:6379 password=secret",
	"redis://app:@cache":                     "cache:6379 user=app",
	"app:secret@cache:6380":                  "cache:6380 user=app password=secret",
	"redis://app:a,b@c@a:1,b:2/3":            "a:1,b:2 user=app password=a,b@c db=3",
	"redis://:%2F%3F%23%25@cache":            "cache:6379 password=/?#%",
	"rediss://cache:6380":                    "cache:6380 tls=true sentinelTLS=true",
	"valkeys://cache?skip_verify":            "cache:6379 tls=true unverified=true sentinelTLS=true",
	"cache?protocol=2&client_name=billing":   "cache:6379 resp2=true name=billing",
	"cache?dial_timeout=1s&write_timeout=2m": "cache:6379 dial=1s write=2m0s",
	"cache?client_cache=0&max_retries=3":     "cache:6379",
	"unix:///run/redis.sock":                 "/run/redis.sock",
	"unix://:secret@/run/redis.sock?db=2":    "/run/redis.sock password=secret db=2",
	"redis://:p@a:1,b:2/1?master_set=m&sentinel_username=u&sentinel_password=s%26": "a:1,b:2 password=p db=1 " +
		"set=m sentinelUser=u sentinelPassword=s&",

	// go-redis reads these otherwise, but leash had them first.
	"redis://cache?db=1&db=2":       "cache:6379 db=1",
	"redis://cache?dial_timeout=0s": "cache:6379",

	// What only go-redis's grammar allows. The bench module compares these with its parsers.
	"redis://host/1?dial_timeout=3&read_timeout=6s&pool_size=50": "host:6379 db=1 dial=3s",
	"redis://s1:26379?master_name=m&password=p":                  "s1:26379 password=p set=m",
	"redis://su:sp@a:1,b:2/1?master_name=m&username=u&password=p": "a:1,b:2 user=u password=p db=1 " +
		"set=m sentinelUser=su sentinelPassword=sp",
	"redis://":                                             "localhost:6379",
	"redis://:secret@/2":                                   "localhost:6379 password=secret db=2",
	"redis://cache/2/#main":                                "cache:6379 db=2",
	"redis://app@cache":                                    "cache:6379",
	"redis://app@cache?auth_empty_password=1":              "cache:6379 user=app",
	"redis://cache?db=1&db=2&max_retries=-1":               "cache:6379 db=2",
	"redis://cache?dial_timeout=0&write_timeout=-1s":       "cache:6379 dial=876000h0m0s write=876000h0m0s",
	"rediss://cache?skip_verify=&pool_size=":               "cache:6379 tls=true sentinelTLS=true",
	"unix://localhost/run/redis.sock?pool_size=5":          "/run/redis.sock",
	"cache?pool_size=many&read_timeout=6sec&read_only=yes": "cache:6379",
	"a:1,b:2?master_set=m&dial_timeout=3":                  "a:1,b:2 dial=3s set=m",
}

// badURLs maps a URL to a part of its error. No error may show "hunter".
var badURLs = map[string]string{
	"":                                             "names no host",
	"a:1,":                                         "names no host",
	"http://cache":                                 "scheme must be",
	"redis+sentinel://:hunter@cache":               "master_set=NAME",
	"redis:/cache":                                 "redis://",
	"redis://cache:port":                           "host:port",
	"redis://cache:0":                              "bad port",
	"redis://a:1,b:65536":                          "bad port",
	"redis://cache/two":                            "database number",
	"redis://cache/-1":                             "database number",
	"redis://cache/1/2":                            "database number",
	"redis://a:1,redis://b:2":                      "host:port[,host:port]",
	"redis://a:1;b:2":                              "host:port[,host:port]",
	"a:1,b:2 c:3":                                  "host:port[,host:port]",
	"redis://cache?addr=a:1,b:2":                   "host:port[,host:port]",
	"cache:6380,password=hunter,ssl=True":          "host:port[,host:port]",
	"redis://a:1?addr=app:hunter@b:2":              "host:port[,host:port]",
	"redis://app:hunter":                           "host:port",
	"redis://:hunter/2@cache":                      "percent-encoded",
	"redis://:12/hunter@cache":                     "percent-encoded",
	"redis://:hunter#2@cache":                      "percent-encoded",
	"redis://:hunter%zz@cache":                     "percent-encoded",
	"redis://:12?hunter@cache":                     "not shown",
	"cache?sentinel_password=a&hunter":             "not shown",
	"cache?sentinel_password=a&hunter=2":           "not shown",
	"cache?masterSet=m":                            "master_set",
	"cache?master_set=":                            "master_set=mymaster",
	"cache?sentinel_password=hunter":               "master_set",
	"cache?protocol=4":                             "protocol=2",
	"cache?db=1;protocol=2":                        "malformed",
	"unix://redis.sock":                            "unix:///path",
	"unix:///run/redis.sock?addr=cache:6379":       "one socket",
	"/2":                                           "names no host",
	"redis://:12#hunter@cache":                     "percent-encoded",
	"unix://:12/hunter@/run/redis.sock":            "percent-encoded",
	"cache?password=hunter":                        "master_name",
	"cache?master_name=&password=hunter":           "master_name",
	"cache?master_name=m&password=a&hunter":        "not shown",
	"cache?master_name=m&password=a;hunter":        "& + ;",
	"cache?master_name=m&master_set=m":             "not both",
	"cache?master_name=m&sentinel_password=hunter": "not both",
	"cache?pool_sise=5":                            `unknown URL parameter "pool_sise"`,
	"cache?pool_size=5&dial_timeout=1.2.3s":        "timeout",
	"cache?dial_timeout=99999999999":               "dial_timeout=5s",
}

func TestParse(t *testing.T) {
	for text, want := range goodURLs {
		if options, err := Parse(text); err != nil || describe(options) != want {
			t.Errorf("%q: got %q and error %v, want %q", text, describe(options), err, want)
		}
	}
}

func TestParseShowsTheRightForm(t *testing.T) {
	for text, hint := range badURLs {
		options, err := Parse(text)
		if !errors.Is(err, errs.ErrInvalid) || !strings.Contains(err.Error(), hint) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %q and error %v, want ErrInvalid with %q", text, describe(options), err, hint)
		}
	}
}

func TestParseChoosesTheCertificatesName(t *testing.T) {
	for text, want := range map[string]string{
		"rediss://cache:6380":                      "cache",
		"rediss://10.0.0.1":                        "", // each node's own address
		"rediss://a,b":                             "",
		"rediss://cache?master_set=m":              "",
		"rediss://a,b?pool_size=5":                 "",
		"rediss://cache?master_set=m&pool_size=5":  "",
		"rediss://cache?master_name=m":             "cache",
		"rediss://cache?tls_verify_node_host=true": "",
	} {
		options, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := options.TLSConfig.ServerName; got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

// A character survives as it stands unless the advice names it, and then it survives encoded.
func TestPasswordAdviceIsComplete(t *testing.T) {
	_, listed, _ := strings.Cut(strings.TrimSuffix(urlForm, "percent-encoded"), "characters and")
	for form, advice := range map[string]string{
		"redis://app:%s@cache":                    listed,
		"redis://cache?master_name=m&password=%s": listed + strings.TrimSuffix(strings.TrimPrefix(queryForm, urlForm+", and in a parameter"), "as well"),
	} {
		for char := range rune(0x180) {
			password := "hunter" + string(char) + "x"
			written := password
			if char < ' ' || char > '~' || strings.ContainsRune(advice, char) {
				written = "hunter" + strings.ReplaceAll(url.QueryEscape(string(char)), "+", "%20") + "x"
			}
			if options, err := Parse(fmt.Sprintf(form, written)); err != nil || options.Password != password {
				t.Errorf("%s with %q: got %q and error %v", form, written, describe(options), err)
			}
			if _, err := Parse(fmt.Sprintf(form, password)); err != nil && strings.Contains(err.Error(), "hunter") {
				t.Errorf("%s with %q: the password is shown: %v", form, password, err)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, table := range []map[string]string{goodURLs, badURLs} {
		for text := range table {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		options, err := Parse(text)
		if err == nil {
			err = link.Check(options)
			if err != nil {
				t.Fatalf("accepted options that cannot connect: %v", err)
			}
		} else if !errors.Is(err, errs.ErrInvalid) {
			t.Fatalf("the error %v is not ErrInvalid", err)
		}

		// As a password, the text survives if it is escaped, and is never shown if it is not.
		password := "hunter" + text + "hunter"
		options, err = Parse("redis://" + url.UserPassword("app", password).String() + "@a:1,b:2")
		if err != nil || options.Password != password || len(options.InitAddress) != 2 {
			t.Fatalf("the escaped password gave %q and error %v", describe(options), err)
		}
		options, err = Parse("redis://app:" + password + "@cache")
		if shown := fmt.Sprint(options.InitAddress, err); strings.Contains(shown, "hunter") && !strings.Contains(text, "@") {
			t.Fatalf("the password is shown: %s", shown)
		}
	})
}
