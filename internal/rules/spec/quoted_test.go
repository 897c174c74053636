package spec_test

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/poolroll/poolroll/internal/rules/spec"
	"github.com/poolroll/poolroll/internal/rules/strictyaml"
	"github.com/poolroll/poolroll/internal/testkit/quotedtest"
)

func TestEveryNumberAndBooleanMayBeQuoted(t *testing.T) {
	quotedtest.EachKey(t, func(text string) (file spec.Upgrade, err error) {
		document, err := strictyaml.Read(strings.NewReader(text))
		if err != nil {
			return file, err
		}
		err = document.Decode(&file)
		return file, err
	})
}

func TestAQuotedNumberIsThatNumberOrItsFaultIsNamed(t *testing.T) {
	var schema jsonschema.Schema
	published, err := spec.Schema()
	if err := cmp.Or(err, json.Unmarshal(published, &schema)); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ key, quoted, plain, fault string }{
		{key: "max", quoted: "0.01", plain: "0.01"},
		{key: "max", quoted: " -1e-3 ", plain: "-0.001"},
		{key: "max", quoted: ".5", plain: "0.5"},
		{key: "max", quoted: "+5", plain: "5"},
		{key: "max", quoted: "0,01", fault: "comma"},
		{key: "max", quoted: "1%", fault: "percent"},
		{key: "max", quoted: "NaN", fault: "write a number"},
		{key: "max", quoted: "", fault: "write a number"},
		{key: "failureBudget", quoted: "2", plain: "2"},
		{key: "failureBudget", quoted: "2.0", plain: "2"},
		{key: "failureBudget", quoted: "08", plain: "8"},
		{key: "failureBudget", quoted: "010", fault: "octal"},
		{key: "failureBudget", quoted: "1,000", fault: "comma"},
		{key: "failureBudget", quoted: "1.000", fault: "thousands"},
		{key: "failureBudget", quoted: "0.5", fault: "write a whole number"},
		{key: "approval", quoted: "true", plain: "true"},
		{key: "approval", quoted: "False", plain: "false"},
		{key: "approval", quoted: "1", fault: "true or false"},
	} {
		fileWith := func(value string) string {
			values := map[string]string{"max": "1", "failureBudget": "0", "approval": "false"}
			values[c.key] = value
			return `{"apiVersion": "poolroll/v1", "kind": "Upgrade", "name": "n", "target": {"version": "1.36"},
				"clusters": [{"name": "c", "eks": {"region": "r", "cluster": "c"}}],
				"checks": [{"name": "c", "prometheus": {"url": "http://p", "query": "up", "max": ` + values["max"] + `}}],
				"stages": [{"name": "s", "failureBudget": ` + values["failureBudget"] + `, "approval": ` + values["approval"] + `}]}`
		}
		text := fileWith(`"` + c.quoted + `"`)
		var value map[string]any
		if err := cmp.Or(json.Unmarshal([]byte(text), &value), resolved.Validate(value)); (err == nil) != (c.fault == "") {
			t.Errorf("%s: %q: the schema says %v", c.key, c.quoted, err)
		}
		got, err := spec.Parse("f", strings.NewReader(text))
		if c.fault != "" {
			if err == nil || !strings.Contains(err.Error(), c.fault) || !strings.Contains(err.Error(), c.key) {
				t.Errorf("%s: %q gave %v, want a word of %s", c.key, c.quoted, err, c.fault)
			}
			continue
		}
		want, plainErr := spec.Parse("f", strings.NewReader(fileWith(c.plain)))
		if err := cmp.Or(err, plainErr); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %q is not read as %s: %v", c.key, c.quoted, c.plain, err)
		}
	}
}

const oneCluster = "apiVersion: poolroll/v1\nkind: Upgrade\nname: n\ntarget: {version: 1.36}\nclusters: [{name: c, eks: {region: r, cluster: c}}]\n"

func TestOneAnchorIsANumberHereAndTextThere(t *testing.T) {
	file, err := spec.Parse("f", strings.NewReader(oneCluster+"failureBudget: &n '2.0'\nstages: [{name: *n, failureBudget: *n}]"))
	if err != nil || file.FailureBudget != 2 || file.Stages[0].Name != "2.0" || *file.Stages[0].FailureBudget != 2 {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestADecimalCommaInsideBracesIsNamed(t *testing.T) {
	wantRefusal(t, oneCluster+"checks: [{name: c, prometheus: {max: 0,01}}]", `f:6: checks[0].prometheus: unknown key "01"; inside {braces}, a comma`)
}
