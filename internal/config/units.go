package config

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	quantity = regexp.MustCompile(`^\+?((?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d+)?)\pZ*([a-z]*)$`)

	sizeUnits = map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
	}
)

// parseQuantity splits text such as "1.5 MiB". The number is never negative.
func parseQuantity(text string) (number float64, unit string, ok bool) {
	parts := quantity.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, "", false
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(parts[1], "_", ""), 64)
	return number, parts[2], err == nil
}

func parseNumber(text string) (float64, bool) {
	number, unit, ok := parseQuantity(text)
	return number, ok && unit == ""
}

// parseCount and the parsers below accept only values above zero.
func parseCount(text string) (int, bool) {
	number, ok := parseNumber(text)
	return int(number), ok && number >= 1 && number <= math.MaxInt32 && number == math.Trunc(number)
}

func parseSize(text string) (int, bool) {
	number, unit, ok := parseQuantity(text)
	size := number * sizeUnits[unit]
	return int(size), ok && size >= 1 && size <= math.MaxInt32 && (unit != "" || size == math.Trunc(size))
}

// parseDuration reads "1m30s", or a bare number of the given unit.
func parseDuration(text string, unit time.Duration) (time.Duration, bool) {
	// Longer ones would overflow when they are doubled or added to.
	const longest = 50 * 365 * 24 * time.Hour
	if number, ok := parseNumber(text); ok {
		nanoseconds := math.Round(number * float64(unit))
		return time.Duration(nanoseconds), nanoseconds >= 1 && nanoseconds <= float64(longest)
	}
	duration, err := time.ParseDuration(strings.Join(strings.Fields(text), ""))
	return duration, err == nil && duration > 0 && duration <= longest && strings.ContainsAny(text, "hms")
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// isOff reports whether text is "off", or zero in any unit.
func isOff(text string) bool {
	on, isBool := parseBool(text)
	number, _, isNumber := parseQuantity(text)
	return isBool && !on || isNumber && number == 0
}

func formatSize(size int) string {
	for _, unit := range []string{"GiB", "MiB", "KiB"} {
		if scale := int(sizeUnits[strings.ToLower(unit)]); size%scale == 0 {
			return strconv.Itoa(size/scale) + unit
		}
	}
	return strconv.Itoa(size)
}

// formatDuration gives "5m" for Go's "5m0s".
func formatDuration(duration time.Duration) string {
	text := duration.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
