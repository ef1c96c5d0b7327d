package redistest

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"strings"
)

// frame is one whole RESP value, decoded only far enough to route it.
type frame struct {
	raw  []byte
	size int    // number of elements, for an array or push
	word string // its first element in lower case: a command or an event
}

// readFrame reads one RESP2 or RESP3 value.
func readFrame(in *bufio.Reader) (frame, error) {
	var f frame
	for index, left := 0, 1; left > 0; index, left = index+1, left-1 {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return frame{}, err
		}
		f.raw = append(f.raw, line...)
		length, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
		if err != nil || length < 0 {
			continue // a simple value or a nil: the line is all there is
		}
		switch line[0] {
		case '*', '>', '~':
			left += length
			if index == 0 {
				f.size = length
			}
		case '%':
			left += 2 * length
		case '|': // attributes, then the value they describe
			left += 2*length + 1
		case '$', '=', '!':
			body := make([]byte, length+len("\r\n"))
			if _, err := io.ReadFull(in, body); err != nil {
				return frame{}, err
			}
			f.raw = append(f.raw, body...)
			if index == 1 && f.size > 0 {
				f.word = strings.ToLower(string(body[:length]))
			}
		}
	}
	return f, nil
}

// readChunk reads what is buffered, for traffic that cannot be framed.
func readChunk(in *bufio.Reader) (frame, error) {
	raw := make([]byte, in.Buffered())
	_, err := io.ReadFull(in, raw)
	return frame{raw: raw}, err
}
