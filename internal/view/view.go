// Package view writes plans and statuses for people.
package view

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Plain keeps a cloud's or a webhook's words from steering the terminal.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
}

func line(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, Plain(fmt.Sprintf(format, args...)))
}

func table(out io.Writer, rows [][]string) {
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(aligned, strings.Join(row, "\t"))
	}
	_ = aligned.Flush() // A strings.Builder does not fail.
	fmt.Fprint(out, Plain(text.String()))
}

// Capital begins a sentence with a run's title.
func Capital(title string) string { return strings.ToUpper(title[:1]) + title[1:] }
