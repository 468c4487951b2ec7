package valkey

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/store"
)

// A signal waits in its call's record until it has been delivered, so that it
// passes to an adopter. The field signals lists them as "ID:CHUNKS ". A notice
// in the holder's inbox says where to look.

var errOldHolder = fmt.Errorf("%w: the call runs on a replica of an earlier release, which cannot be told", store.ErrUnavailable)

type signal struct {
	id, listed string
	message    []byte
}

func signalField(id string) func(int) string {
	return func(n int) string { return "signal:" + id + ":" + strconv.Itoa(n) }
}

// signalScript sets the fields in ARGV[4] and on, and adds ARGV[1] to the list.
var signalScript = script(`
if get('state') ~= 'running' then return {'lost'} end
if not get('holder') then return {'old'} end
local signals = get('signals') or ''
if select(2, signals:gsub(' ', '')) >= tonumber(ARGV[2]) then return {'full'} end
if ARGV[3] == 'true' then evenIfFull() end
set('signals', signals .. ARGV[1], unpack(ARGV, 4))
return {'ok', get('holder')}
`)

var notifyScript = valkey.NewLuaScript(`
redis.call('SREM', KEYS[1], '')
redis.call('SADD', KEYS[1], ARGV[1])
redis.call('PEXPIRE', KEYS[1], 86400000)
return {}
`)

// signalWriter writes one signal. Its last write lists the signal.
type signalWriter struct {
	link                   *link
	record, listed, holder string
}

func (w *signalWriter) write(kind writeKind, fields ...string) error {
	args := append([]string{w.listed, strconv.Itoa(store.MaxSignals), strconv.FormatBool(kind == smallWrite)}, fields...)
	reply, err := w.link.run(signalScript, []string{w.record}, args...)
	switch string(optional(reply)) {
	case "old":
		return errOldHolder
	case "full":
		return store.ErrTooManySignals
	case "ok":
		w.holder = reply[1]
	}
	return writeResult(reply, err)
}

// Signal implements [store.Store].
func (s *Store) Signal(_ context.Context, key string, message []byte) error {
	id, w := rand.Text(), &signalWriter{link: s.link, record: recordName("call", key)}
	last, chunks, err := writeChunks(w, message, signalField(id))
	if err == nil {
		w.listed = id + ":" + chunks + " "
		err = w.write(kindFor(message), last...)
	}
	if err == nil {
		_, err = s.link.run(notifyScript, []string{inboxOf(w.holder)}, id+" "+key)
	}
	if errors.Is(err, store.ErrLeaseLost) {
		return nil // The call has ended.
	}
	return err
}

var listSignalsScript = script(`
if get('holder') ~= ARGV[1] or get('state') ~= 'running' then return {} end
return {get('signals') or '', get('term') or nil}
`)

var removeSignalsScript = script(`
local signals = get('signals')
if not signals then return {} end
for i = 1, #ARGV, 2 do
  remove('signal:' .. ARGV[i])
  signals = signals:gsub(ARGV[i + 1] .. ' ', '')
end
set('signals', signals)
return {}
`)

var removeNoticesScript = valkey.NewLuaScript(`redis.call('SREM', KEYS[1], unpack(ARGV)) return {}`)

// deliver hands the holder the signals that notices point to.
func (s *Store) deliver(holder store.Holder, notices []string) error {
	if len(notices) == 0 {
		return nil
	}
	for _, notice := range notices {
		_, key, _ := strings.Cut(notice, " ")
		if err := s.deliverTo(holder, key); err != nil && !errors.Is(err, errFormat) {
			return err
		}
	}
	_, err := s.link.run(removeNoticesScript, []string{inboxOf(s.replica)}, notices...)
	return err
}

func (s *Store) deliverTo(holder store.Holder, key string) error {
	record := recordName("call", key)
	reply, err := s.link.run(listSignalsScript, []string{record}, s.replica)
	if err != nil || len(reply) == 0 {
		return err
	}
	signals, err := s.readSignals(record, reply[0])
	if durable := len(reply) > 1; err != nil || len(signals) == 0 || (durable && s.held.get(record) == nil) {
		return err // The signals of a call that was left wait for its adopter.
	}
	for _, signal := range signals {
		holder.Signal(key, signal.message)
	}
	return s.removeSignals(record, signals)
}

func (s *Store) readSignals(record, list string) (signals []signal, _ error) {
	for listed := range strings.FieldsSeq(list) {
		id, chunks, _ := strings.Cut(listed, ":")
		message, whole, err := s.readChunks(record, chunks, signalField(id))
		if err != nil {
			return nil, err
		}
		if whole {
			signals = append(signals, signal{id, listed, message})
		}
	}
	return signals, nil
}

func (s *Store) removeSignals(record string, signals []signal) error {
	var args []string
	for _, signal := range signals {
		args = append(args, signal.id, signal.listed)
	}
	_, err := s.link.run(removeSignalsScript, []string{record}, args...)
	return err
}

func messagesOf(signals []signal) (messages [][]byte) {
	for _, signal := range signals {
		messages = append(messages, signal.message)
	}
	return messages
}
