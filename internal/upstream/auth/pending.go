package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The logins that a server's users have under way are spread over a fixed number of
// records. That bounds them across replicas, and those never completed leave nothing behind.
const (
	pendingShards      = 64
	maxPendingPerShard = 64
)

func shardKey(env *Env, shard int) string {
	return fmt.Sprint(recordKey("oauth", env.Server, env.URL), "-logins-", shard)
}

// ownedLogin is a pending login and the key of its user's record.
type ownedLogin struct {
	pendingLogin
	Owner string `json:"owner"`
}

// pendingLogins is one user's way to the logins that are under way.
type pendingLogins struct {
	env   *Env
	owner string
}

func (p pendingLogins) ownShard() int { return int(sha256.Sum256([]byte(p.owner))[0]) % pendingShards }

// state begins with the shard, so that a login is found whoever presents it.
func (p pendingLogins) state(random string) string { return fmt.Sprint(p.ownShard(), "-", random) }

func (p pendingLogins) edit(ctx context.Context, shard int, change func([]ownedLogin) ([]ownedLogin, error)) error {
	return document[[]ownedLogin]{p.env.Vault, shardKey(p.env, shard)}.edit(ctx, func(logins *[]ownedLogin) (err error) {
		*logins, err = change(slices.DeleteFunc(*logins, ownedLogin.expired))
		return err
	})
}

func (p pendingLogins) owns(login ownedLogin) bool { return login.Owner == p.owner }

// add gives up the user's oldest login if need be, and never another user's.
func (p pendingLogins) add(ctx context.Context, login pendingLogin) error {
	return p.edit(ctx, p.ownShard(), func(logins []ownedLogin) ([]ownedLogin, error) {
		if others := slices.DeleteFunc(slices.Clone(logins), p.owns); len(logins)-len(others) >= maxPendingLogins {
			oldest := slices.IndexFunc(logins, p.owns)
			logins = slices.Delete(logins, oldest, oldest+1)
		}
		if len(logins) >= maxPendingPerShard {
			return nil, ErrTooManyLogins
		}
		return append(logins, ownedLogin{login, p.owner}), nil
	})
}

// take removes the login that an answer is to. If that is another user's, the answer
// may hold a code that this user was tricked into granting, which nobody can then redeem.
func (p pendingLogins) take(ctx context.Context, answer url.Values) (pendingLogin, error) {
	prefix, _, _ := strings.Cut(answer.Get("state"), "-")
	shard, err := strconv.Atoi(prefix)
	if err != nil || shard >= pendingShards {
		return pendingLogin{}, errNoLogin
	}
	var taken ownedLogin
	err = p.edit(ctx, shard, func(logins []ownedLogin) ([]ownedLogin, error) {
		at := slices.IndexFunc(logins, func(login ownedLogin) bool { return login.answeredBy(answer) })
		if at < 0 {
			return nil, errNoLogin
		}
		taken = logins[at]
		return slices.Delete(logins, at, at+1), nil
	})
	if err == nil && !p.owns(taken) {
		return pendingLogin{}, ErrOthersLogin
	}
	return taken.pendingLogin, err
}

func (p pendingLogins) cancel(ctx context.Context) error {
	return p.edit(ctx, p.ownShard(), func(logins []ownedLogin) ([]ownedLogin, error) {
		return slices.DeleteFunc(logins, p.owns), nil
	})
}
