package view

import (
	"io"
	"regexp"
	"strings"
)

// markup has what Markdown, or a ticket's mentions and links, would act on.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|#&!~@$]|://")

// mention is one that GitHub would link even behind a backslash, since it looks at the rendered text.
var mention = regexp.MustCompile(`\B[@#]\b`)

func escaped(text string) string {
	const wordJoiner = "\u2060"
	text = mention.ReplaceAllString(strings.ReplaceAll(text, "\n", " "), "${0}"+wordJoiner)
	return markup.ReplaceAllString(text, `\$0`)
}

func markdownList(out io.Writer, title string, items []string) {
	if len(items) > 0 {
		line(out, "\n## %s\n", title)
	}
	for _, item := range items {
		line(out, "- %s", escaped(item))
	}
}

func markdownTable(out io.Writer, title string, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	line(out, "\n## %s\n\n| %s |\n|%s", title, strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		for i := range row {
			row[i] = escaped(row[i])
		}
		line(out, "| %s |", strings.Join(row, " | "))
	}
}
