package main

import "github.com/weft-fabric/weft/internal/web"

type httpFlags struct {
	HTTP      string `name:"http" help:"Serve the web page, the API and metrics, as at 127.0.0.1:9315. Any other than a loopback address needs a token and TLS." placeholder:"ADDR"`
	HTTPToken string `name:"http-token" help:"A file with the token that changes need." placeholder:"FILE"`
	HTTPCert  string `name:"http-cert" help:"A TLS certificate, in PEM." placeholder:"FILE"`
	HTTPKey   string `name:"http-key" help:"Its private key." placeholder:"FILE"`
}

func (f httpFlags) web() web.Options {
	return web.Options{Address: f.HTTP, TokenFile: f.HTTPToken, CertFile: f.HTTPCert, KeyFile: f.HTTPKey}
}
