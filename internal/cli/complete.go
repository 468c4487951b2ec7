package cli

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	toolpoolv1 "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// completionTimeout keeps a service that is slow from freezing the shell.
const completionTimeout = 3 * time.Second

// plainName matches the names that no shell treats specially. Only those are
// offered, because servers choose their tools' names and completion scripts may
// expand them.
var plainName = regexp.MustCompile(`^[\p{L}\p{N}_][\p{L}\p{N}_./:-]*$`)

// addCompletionCommand adds cobra's command, and makes it fail for a missing or
// unknown shell. Cobra would print its help where the caller expects a script.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, err := root.Find([]string{"completion"})
	cobra.CheckErr(err)
	cmd.Use, cmd.Args = "completion SHELL", cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return usageError(cmd, errors.New("name a shell: bash, zsh, fish or powershell"))
	}
}

// nameSource asks the service what could follow args.
type nameSource func(ctx context.Context, c *client, args []string) []string

// completeInOrder completes each argument from the source at its position.
func (a *app) completeInOrder(sources ...nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(sources) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeEach(sources[len(args)])(cmd, args, prefix)
	}
}

// completeEach completes any number of arguments from one source.
func (a *app) completeEach(source nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		c, err := a.client.connect(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer c.close()
		return slices.DeleteFunc(source(ctx, c, args), func(name string) bool {
			return !strings.HasPrefix(name, prefix) || !plainName.MatchString(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func serverNames(ctx context.Context, c *client, _ []string) (names []string) {
	response, _ := c.ListServers(ctx, &toolpoolv1.ListServersRequest{}) // After a failure there are no names to offer.
	for _, server := range response.GetServers() {
		names = append(names, server.GetName())
	}
	return names
}

func toolNames(ctx context.Context, c *client, args []string) (names []string) {
	response, _ := c.allTools(ctx, args[:1]) // After a failure there are no names to offer.
	for _, tool := range response.GetTools() {
		names = append(names, tool.GetName())
	}
	return names
}

func completeFlag(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}
