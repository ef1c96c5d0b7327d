package redistest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"testing"
	"time"
)

// StartTLS runs a server that also accepts TLS at TLSAddr, with a certificate
// for 127.0.0.1 and localhost that roots trusts. Clients need no certificate.
// Addr and URL still name the plain port.
func StartTLS(tb testing.TB) (server *Server, roots *x509.CertPool) {
	tb.Helper()
	cert, key, err := selfSign()
	if err != nil {
		tb.Fatalf("make a certificate: %v", err)
	}
	roots = x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	server = start(tb, nil, func(s *Server) []string {
		port := reservePort(tb)
		s.TLSAddr = hostPort(port)
		return append(s.dataSettings(),
			fmt.Sprint("tls-port ", port),
			fmt.Sprintf("tls-cert-file %q", s.writeFile("cert.pem", cert)),
			fmt.Sprintf("tls-key-file %q", s.writeFile("key.pem", key)),
			"tls-auth-clients no",
		)
	})
	return server, roots
}

// selfSign returns a certificate that is its own authority, and its key.
func selfSign() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "redistest"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.ParseIP(host)},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}
