package recordings

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// GoogleExchange is one call to Google Cloud, and its answer.
type GoogleExchange struct {
	// Source is the recording's file, without its folder.
	Source      string
	Method, URL string
	Status      int
	Reply       json.RawMessage
}

var (
	// A logged exchange is a request, a status line with headers, and a body.
	loggedExchange = regexp.MustCompile(`(?s)^(\w+) (\S+)\n.*?\n\n(\d{3}) [^\n]*\n(?:.*?\n\n(.*))?$`)
	// A placeholder is a name in braces, or a run of zeros in place of an ID.
	placeholder = regexp.MustCompile(`\$\{\w+\}|0{21}`)
)

// Google returns the exchanges in the logs and cassettes of the folder gke. Placeholders become digits.
func Google(t testing.TB) (exchanges []GoogleExchange) {
	t.Helper()
	for _, file := range Files(t, "gke/*") {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		text = placeholder.ReplaceAll(text, []byte("1234"))
		switch source := filepath.Base(file); filepath.Ext(file) {
		case ".log":
			exchanges = append(exchanges, googleLog(t, source, string(text))...)
		case ".yaml":
			exchanges = append(exchanges, googleCassette(t, source, text)...)
		}
	}
	return exchanges
}

func googleLog(t testing.TB, source, text string) (exchanges []GoogleExchange) {
	t.Helper()
	for entry := range strings.SplitSeq(text, "\n---\n") {
		parts := loggedExchange.FindStringSubmatch(strings.TrimSpace(entry) + "\n")
		if parts == nil {
			t.Fatalf("%s: this is no request with a reply: %.200s", source, entry)
		}
		status, _ := strconv.Atoi(parts[3]) // It is three digits.
		exchanges = append(exchanges, GoogleExchange{source, parts[1], parts[2], status, json.RawMessage(parts[4])})
	}
	return exchanges
}

func googleCassette(t testing.TB, source string, text []byte) (exchanges []GoogleExchange) {
	t.Helper()
	var cassette struct {
		Interactions []struct {
			Request  struct{ Method, URL string }
			Response struct {
				Code int
				Body string
			}
		}
	}
	if err := yaml.Unmarshal(text, &cassette); err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	for _, i := range cassette.Interactions {
		exchanges = append(exchanges, GoogleExchange{source, i.Request.Method, i.Request.URL, i.Response.Code, json.RawMessage(i.Response.Body)})
	}
	return exchanges
}

// GKEReply is a type of reply, named by a field that no other type has.
type GKEReply string

// The types of reply.
const (
	GKECluster       GKEReply = "currentMasterVersion"
	GKENodePool      GKEReply = "config"
	GKEOperation     GKEReply = "operationType"
	GKEInstanceGroup GKEReply = "baseInstanceName"
)

// Is reports whether the call succeeded with this type of reply.
func (e GoogleExchange) Is(kind GKEReply) bool {
	var fields map[GKEReply]json.RawMessage
	return json.Unmarshal(e.Reply, &fields) == nil && fields[kind] != nil
}

// GKEPool is a node pool as a reply gave it.
type GKEPool struct {
	Source string
	Reply  json.RawMessage
}

// GKEPools returns each distinct node pool, whether it was read alone or with its cluster.
func GKEPools(t testing.TB) (pools []GKEPool) {
	t.Helper()
	seen := map[string]bool{}
	for _, exchange := range Google(t) {
		var cluster struct {
			NodePools []json.RawMessage `json:"nodePools"`
		}
		if exchange.Is(GKENodePool) {
			cluster.NodePools = []json.RawMessage{exchange.Reply}
		} else if exchange.Is(GKECluster) {
			decode(t, exchange.Source, exchange.Reply, &cluster)
		}
		for _, reply := range cluster.NodePools {
			if key := strings.Join(strings.Fields(string(reply)), ""); !seen[key] {
				seen[key], pools = true, append(pools, GKEPool{exchange.Source, reply})
			}
		}
	}
	return pools
}

// At returns the pool with another version, and all else as it was.
func (p GKEPool) At(t testing.TB, version string) json.RawMessage {
	t.Helper()
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(p.Reply, &fields); err != nil {
		t.Fatal(err)
	}
	fields["version"] = json.RawMessage(strconv.Quote(version))
	pool, err := json.Marshal(fields)
	if err != nil {
		t.Fatal(err)
	}
	return pool
}
