package web

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weft-fabric/weft/internal/control"
)

func TestOffLoopbackReadingNeedsTheTokenToo(t *testing.T) {
	s := &Site{token: "secret", busy: make(chan struct{}, 1)}
	try := func(header string) int {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", header)
		s.guard(control.Reads, http.NotFoundHandler()).ServeHTTP(w, r)
		return w.Code
	}
	if without, with := try(""), try("bearer secret"); without != http.StatusUnauthorized || with != http.StatusNotFound {
		t.Errorf("%d without the token, and %d with it", without, with)
	}
	if s.busy <- struct{}{}; try("Bearer secret") != http.StatusServiceUnavailable {
		t.Error("requests are not bounded")
	}
}
