package workflows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	strictjson "sigs.k8s.io/json"

	"github.com/poolroll/poolroll/internal/packed"
	"github.com/poolroll/poolroll/internal/quoted"
	"github.com/poolroll/poolroll/internal/rules/runs"
)

type plainInput UpgradeInput

// MarshalJSON packs an input that the record of earlier runs has made too large for Temporal.
// A file that is too large by itself is left for CheckRoom or Temporal to refuse, since activities take it whole.
func (in UpgradeInput) MarshalJSON() ([]byte, error) {
	if packed.PlainSize(in.Upgrade) > packed.MaxPayload {
		return json.Marshal(plainInput(in))
	}
	return packed.MarshalToFit(plainInput(in))
}

// UnmarshalJSON reads strictly, because the input may have been typed for
// Temporal's own CLI, and a key that went unread could widen the run to every
// pool. It keeps its complaint for the Upgrade to fail with, status and all.
func (in *UpgradeInput) UnmarshalJSON(data []byte) error {
	*in = UpgradeInput{}
	data, err := packed.Unpack(data)
	if err != nil {
		in.complaint = fmt.Errorf("the input cannot be unpacked: %w; give an upgrade file in JSON", err)
		return nil
	}
	in.complaint = in.readStrictly(data)
	if in.complaint == nil {
		return nil
	}
	switch plain, err := quoted.Strip[plainInput](data); {
	case err != nil:
		in.olderComplaint, in.complaint = in.complaint, err
	case !bytes.Equal(plain, data):
		*in = UpgradeInput{olderComplaint: in.complaint}
		in.complaint = in.readStrictly(plain)
	}
	return nil
}

func (in *UpgradeInput) readStrictly(data []byte) error {
	unread, err := strictjson.UnmarshalStrict(data, (*plainInput)(in))
	switch {
	case err != nil:
		return fmt.Errorf("the input is not an upgrade file in JSON: %w; poolroll plan -f FILE finds the line", err)
	case len(unread) > 0:
		return fmt.Errorf("the input has the %w; correct or remove it", unread[0])
	}
	return refuseUnclearScope(data, in.Options)
}

func refuseUnclearScope(data []byte, options runs.Options) error {
	if err := refuseNull(data); err != nil {
		return err
	}
	if err := refuseEmpty("clusters", options.Clusters); err != nil {
		return err
	}
	if err := refuseEmpty("nodes", options.Nodes); err != nil {
		return err
	}
	return refuseEmpty("pools", options.Pools)
}

// refuseNull keeps a list that a script failed to fill from passing for an absent one.
func refuseNull(data []byte) error {
	tokens := json.NewDecoder(bytes.NewReader(data))
	for last := json.Token("the start"); tokens.InputOffset() < int64(len(bytes.TrimSpace(data))); {
		token, err := tokens.Token()
		if err != nil {
			return err
		}
		if token == nil {
			return fmt.Errorf("the input has null after %q; give a value, or remove the key", fmt.Sprint(last))
		}
		last = token
	}
	return nil
}

func refuseEmpty(key string, names []string) error {
	if names != nil && len(names) == 0 {
		return errors.New("options." + key + ": an empty list could mean all or none; name some, or remove the key")
	}
	return nil
}
