package view

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"html/template"
	"io"
	"time"

	"github.com/poolroll/poolroll/internal/rules/runs"
	"github.com/poolroll/poolroll/internal/rules/spec"
)

//go:embed report.html
var reportPage string

// ReportPage writes a report as one HTML page that loads nothing.
func ReportPage(out io.Writer, report runs.Report) error {
	return writePage(out, report, pageParts{
		Title: runs.Title(report.Name, report.Rollback), Facts: factsOf(report), File: "The file as it was run, with the command's flags", Sections: recordOf(report),
	})
}

// pageParts are those in which a rehearsal's page differs.
type pageParts struct {
	Title string
	Facts [][2]string
	// File is the heading of the file's content.
	File     string
	Sections []section
}

func writePage(out io.Writer, report runs.Report, parts pageParts) error {
	whole := max(time.Second, report.At.Sub(report.Started))
	// A node that was stopped from outside never ended its last step.
	end := func(span runs.Span) time.Time { return cmp.Or(span.To, report.At) }
	percent := func(from, to time.Time) float64 {
		return float64(int(10000*to.Sub(from).Seconds()/whole.Seconds())) / 100
	}
	page, err := template.New("report").Funcs(template.FuncMap{
		"parts": func() pageParts { return parts }, "elapsed": elapsed, "stamp": stamp, "measured": measured, "order": orderLine, "result": resultOf,
		"indented": func(file spec.Upgrade) (string, error) {
			text, err := json.MarshalIndent(file, "", "  ")
			return string(text), err
		},
		"ways": waysOf, "terraformLead": func() string { return terraformLead },
		"left":    func(span runs.Span) float64 { return percent(report.Started, span.From) },
		"width":   func(span runs.Span) float64 { return percent(span.From, end(span)) },
		"length":  func(span runs.Span) string { return measured(end(span).Sub(span.From)) },
		"quarter": func(n int) string { return measured(whole * time.Duration(n) / 4) },
		"startsPool": func(i int) bool {
			return i == 0 || report.Nodes[i-1].Cluster != report.Nodes[i].Cluster || report.Nodes[i-1].Pool != report.Nodes[i].Pool
		},
	}).Parse(reportPage)
	if err != nil {
		return err
	}
	return page.Execute(out, report)
}
