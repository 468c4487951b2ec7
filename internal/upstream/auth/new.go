package auth

import (
	"errors"
	"fmt"
)

// New returns the Source that config describes. It does no I/O.
func New(config Config, env Env) (Source, error) {
	switch config.Kind {
	case "token_file":
		if config.TokenFile == "" {
			return nil, errors.New("token_file needs a path")
		}
		return newTokenFile(config.TokenFile, env), nil
	case "token_command":
		if len(config.TokenCommand) == 0 || config.TokenCommand[0] == "" {
			return nil, errors.New("token_command needs a program")
		}
		return newTokenCommand(config.TokenCommand, env), nil
	case "client_credentials":
		return newClientCredentials(config, env)
	case "oauth":
		return newUserLogin(config, env)
	}
	return nil, fmt.Errorf("unknown kind of auth %q", config.Kind)
}
