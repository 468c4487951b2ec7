package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

const (
	serverName = "upstream"
	// clientMetadataURL is the client ID that the suite expects. Nothing fetches it.
	clientMetadataURL = "https://conformance-test.local/client-metadata.json"
)

type object = map[string]any

// config is the file that a user would write.
func (s scenario) config(dir string) (string, error) {
	server := object{"url": s.url, "client_capabilities": []string{"elicitation", "sampling", "roots"}}
	// Detection takes a server that is silent for 3 s for an older one, and the
	// suite starts all scenarios at once. Older revisions are left to detection.
	if s.revision == "2026-07-28" {
		server["protocol"] = s.revision
	}
	if strings.HasPrefix(s.name, "auth/") {
		auth, err := s.auth(dir)
		if err != nil {
			return "", err
		}
		server["auth"] = auth
	}
	config, err := json.Marshal(object{"mcp_servers": object{serverName: server}})
	return string(config), err
}

func (s scenario) auth(dir string) (object, error) {
	client := object{}
	if s.ClientID != "" {
		client["client_id"] = s.ClientID
	}
	if s.ClientSecret != "" {
		client["client_secret"] = s.ClientSecret
	}
	if s.PrivateKeyPEM != "" {
		path := filepath.Join(dir, "key.pem")
		if err := os.WriteFile(path, []byte(s.PrivateKeyPEM), 0o600); err != nil {
			return nil, err
		}
		client["private_key_file"] = path
	}
	if strings.HasPrefix(s.name, "auth/client-credentials") {
		return object{"client_credentials": client}, nil
	}
	client["client_metadata_url"] = clientMetadataURL
	return object{"oauth": client}, nil
}
