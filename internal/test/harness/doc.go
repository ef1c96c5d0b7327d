// Package harness is what leash's test suites share: one [Fixture] with its clients and assertions, the servers that
// it runs on, and the table of kinds. Suites import it with a dot.
//
// A suite that runs over kinds takes them from [Kinds], and selects by ability. It keeps no list of its own, so a new
// row in the table reaches every suite whose abilities it has.
//
// A fixture comes in one of two ways:
//
//   - A [Setup], through [Setup.New] or [RunOn], gives clients with leash's default options. The contract of the API is tested so.
//   - [StartRedis], [StartCluster], [StartSentinel] and [At] give clients that neither renew nor give up within a test.
//     A lock that is free was then released and did not expire, and a call that returns was ended by its own limit.
//     [Fixture.ReportOutages] brings back the default outage timeout.
package harness
