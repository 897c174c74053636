package spec_test

import (
	"strings"
	"testing"

	"github.com/poolroll/poolroll/internal/rules/spec"
)

func fileChecking(cluster, check string) string {
	return "apiVersion: poolroll/v1\nkind: Upgrade\nname: a\ntarget: {version: controlPlane}\n" +
		"clusters:\n  - name: '" + cluster + "'\n    labels: {env: prod.eu, example.com/tier: db}\n    eks: {region: R, cluster: C}\n" +
		"checks:\n  - name: errors\n" + check
}

func querying(query string) string {
	return "    prometheus:\n      url: http://{{labels.env}}.test\n      max: 1\n      query: |-\n        " + query + "\n"
}

func TestAChecksPlaceholdersStayText(t *testing.T) {
	const odd = `a"} or up{b="\ &c`
	for _, c := range []struct{ cluster, check, want string }{
		{"east", "    http:\n      url: http://{{ cluster }}.test/{{labels.example.com/tier}}\n", "http://east.test/db"},
		{"a/b?c d#", "    http:\n      url: http://x.test/{{cluster}}?of={{cluster}}\n", "http://x.test/a%2Fb%3Fc%20d%23?of=a%2Fb%3Fc%20d%23"},
		{"east", "    http:\n      url: http://x.test/?template={{other}}\n", "http://x.test/?template={{other}}"},
		{odd, querying(`up{cluster="{{cluster}}"}`), `up{cluster="a\"} or up{b=\"\\ &c"}`},
		{"east", querying(`up{env=~"{{labels.env}}|x", is='{{labels.env}}'}`), `up{env=~"prod\\.eu|x", is='prod.eu'}`},
		{"east", querying(`errors_{{cluster}}{note="}}"}`), `errors_east{note="}}"}`},
	} {
		file, err := spec.Parse("f", strings.NewReader(fileChecking(c.cluster, c.check)))
		if err != nil {
			t.Errorf("%s: %v", c.want, err)
			continue
		}
		// The second call would see what the first had changed in the file.
		file.PolicyFor(spec.Cluster{Name: "other", Labels: file.Clusters[0].Labels}, "")
		got := ""
		if check := file.PolicyFor(file.Clusters[0], "").Checks[0]; check.HTTP != nil {
			got = check.HTTP.URL
		} else if got = check.Prometheus.Query; check.Prometheus.URL != "http://prod.eu.test" {
			t.Errorf("the address is %s", check.Prometheus.URL)
		}
		if got != c.want {
			t.Errorf("\n got %s\nwant %s", got, c.want)
		}
	}
}

func TestAPlaceholderThatCannotBeFilledIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		`it has no label "zone"`:              fileChecking("east", querying(`up{z="{{labels.zone}}"}`)),
		"write {{cluster}} or {{labels.KEY}}": fileChecking("east", querying(`up{z="{{ .Cluster }}"}`)),
		`"{{clustr}}" is unknown`:             fileChecking("east", querying(`up{z="{{clustr}}"}`)),
		`"{{lables.env}}" is unknown`:         fileChecking("east", querying(`up{z="{{lables.env}}"}`)),
		`"{{pool}}" is unknown`:               fileChecking("east", querying(`up{z="{{pool}}"}`)),
		`"{{cluster}" is unknown`:             fileChecking("east", querying(`up{z="{{cluster}"}`)),
		`"a or b" would be read as PromQL`:    fileChecking("a or b", querying(`{{cluster}}`)),
		"cannot stand in that part of a URL":  fileChecking("x@other.test/", "    http:\n      url: http://{{cluster}}.test\n"),
	} {
		if _, err := spec.Parse("f", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "f:6:") {
			t.Errorf("got %v, want %q on line 6", err, want)
		}
	}
}
