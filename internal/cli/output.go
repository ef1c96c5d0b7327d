package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// printable returns text from Redis as it is, or quoted if it could mislead a terminal or its reader.
func printable(text string) string {
	quoted := strconv.Quote(text)
	if text != "" && quoted[1:len(quoted)-1] == text && strings.TrimSpace(text) == text {
		return text
	}
	return quoted
}

// oneLine escapes the control characters in a message, which may quote a server.
func oneLine(message string) string {
	var line strings.Builder
	for _, r := range message {
		if strconv.IsPrint(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}

// printTable aligns the rows. Their cells must be printable.
func printTable(rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // A Builder never fails.
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Println(strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// printJSON also escapes the control characters that JSON allows, such as DEL and the 8-bit ones.
func printJSON(value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var safe []byte
	for _, r := range string(encoded) {
		if r == '\n' || strconv.IsPrint(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err = os.Stdout.Write(append(safe, '\n'))
	return err
}
