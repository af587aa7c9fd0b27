package config

import (
	"os"
	"reflect"
	"testing"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// The readers of secrets take anything, and a store with one byte changed never gives other keys.
func FuzzSecrets(f *testing.F) {
	store, ring := KeyStore(f.TempDir()), policy.Keyring{Generation: 2, MKeys: []mad.Key{0x5ec2e7, 9}, SMKey: 3}
	if err := store.Save(ring); err != nil {
		f.Fatal(err)
	}
	whole, _ := os.ReadFile(store.path())
	f.Add(uint8(60), byte(1), "0x5ec2e7\r\n")
	f.Add(uint8(19), byte(2), "https://chat.example/token")
	f.Fuzz(func(t *testing.T, at uint8, flip byte, text string) {
		changed := []byte(string(whole))
		changed[int(at)%len(changed)] ^= flip
		_ = os.WriteFile(store.path(), changed, 0o600)
		if got, err := store.Load(); err == nil && !reflect.DeepEqual(got, ring) || err != nil && flip == 0 {
			t.Errorf("%s gives other keys (%v)", changed, err)
		}
		_ = os.WriteFile(store.path(), []byte(text), 0o600)
		_, _ = ReadKey(store.path())
		_, _ = ReadURL(store.path())
	})
}
