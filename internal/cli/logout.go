package cli

import (
	"context"

	"github.com/spf13/cobra"

	toolpoolv1 "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func (a *app) logoutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logout SERVER",
		Short: "Revoke the login to a server that uses OAuth",
		Long: `Delete the tokens of a server that has "auth: oauth", have their issuer revoke them,
and end the sessions that used them. If the server is per_user, the login is that
of --user, or of the user whom the token names.`,
		Example: `  toolpool logout tracker
  toolpool logout tracker --user alice`,
		Args:              takes(1, 1),
		ValidArgsFunction: a.completeInOrder(serverNames),
	}
	return a.clientCommand(cmd, func(ctx context.Context, c *client, args []string) error {
		response, err := c.RevokeLogin(ctx, &toolpoolv1.RevokeLoginRequest{Server: args[0]})
		switch {
		case err != nil:
			return err
		case a.json:
			return a.stdout.message(response)
		case response.GetWasLoggedIn():
			a.stdout.printf("Logged out of %s.\n", asLine(args[0]))
		default:
			a.stdout.printf("There was no login to %s.\n", asLine(args[0]))
		}
		if warning := response.GetWarning(); warning != "" {
			a.stderr.printf("%s\n", asLine(warning))
		}
		return nil
	})
}
