//go:build interop

package interop

import (
	"strings"
	"sync"
	"testing"

	"github.com/leash/leash/internal/test/redistest"
)

var versions = []string{"4.8.0", "3.52.0"}

type scenario struct {
	name string
	run  func(*scene)
}

// quiet scenarios mostly wait, so they run together.
var quiet = []scenario{
	{"ExclusionAtAnyDepth", exclusionAtAnyDepth},
	{"AwkwardNames", awkwardNames},
	{"ImporterKeepsJavaOut", importerKeepsJavaOut},
	{"FairLocksExclude", fairLocksExclude},
	{"GoWakesFairJava", goWakesFairJava},
	{"GoNoticesFairJava", goNoticesFairJava},
	{"GoWakesJava", goWakesJava},
	{"JavaWakesGo", javaWakesGo},
	{"UnshardedJava", unshardedJava},
	{"GoWatchdog", goWatchdog},
	{"JavaWatchdog", javaWatchdog},
	{"FixedLeasesExpire", fixedLeasesExpire},
	{"GoForces", goForces},
	{"JavaForces", javaForces},
	{"OneTokenSeries", oneTokenSeries},
	{"ReadersAndWriters", readersAndWriters},
	{"WritersThatRead", writersThatRead},
	{"ReadWriteForced", readWriteForced},
	{"GoReaderRenews", goReaderRenews},
	{"JavaReaderRenews", javaReaderRenews},
	{"JavaRenewsNestedReads", javaRenewsNestedReads},
	{"JavaRenewsSeveralReadLocks", javaRenewsSeveralReadLocks},
	{"WritersRenew", writersRenew},
	{"DeadGoReader", deadGoReader},
	{"DeadJavaReaderAmidBriefReads", deadJavaReaderAmidBriefReads},
	{"JavaReaderOfFixedLease", javaReaderOfFixedLease},
	{"WatchdogBelowTheLease", watchdogBelowTheLease},
	{"DowngradeAdmitsJavaReaders", downgradeAdmitsJavaReaders},
	{"DowngradeKeepsJavaWriterOut", downgradeKeepsJavaWriterOut},
	{"Latch", sharedLatch},
	{"AtomicLong", sharedAtomicLong},
	{"IDGenerator", sharedIDGenerator},
}

// loud scenarios would disturb others, so they run alone. The last one kills the JVM.
var loud = []scenario{
	{"FlashSale", flashSale},
	{"SteadyContention", steadyContention},
	{"FairContention", fairContention},
	{"MillionIDs", millionIDs},
	{"KilledJavaReader", killedJavaReader},
}

func TestRedisson(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			classPath := buildPeer(t, version)
			t.Run("standalone", func(t *testing.T) {
				b := &bed{peer: startPeer(t, classPath)}
				server := redistest.Start(t)
				b.url, b.masterOf = server.URL(), func(string) *redistest.Server { return server }
				b.play(t, version)
			})
			t.Run("cluster", func(t *testing.T) {
				b := &bed{peer: startPeer(t, classPath), clustered: true}
				cluster := redistest.StartCluster(t, 3, 0, "--cluster-node-timeout", "60000")
				b.url, b.masters, b.masterOf = cluster.URL(), cluster.Masters(), cluster.MasterOf
				b.play(t, version)
			})
		})
	}
}

func (b *bed) play(t *testing.T, version string) {
	s := b.scene(t, "setup")
	java := s.java()
	if jar := java.do("version"); !strings.HasSuffix(jar, "redisson-"+version+".jar") {
		t.Fatalf("the peer runs %s, want Redisson %s", jar, version)
	}
	java.do("connect", b.topology(), s.redis.Addr, longLease.Milliseconds())

	run := func(sc scenario) { t.Run(sc.name, func(t *testing.T) { sc.run(b.scene(t, sc.name)) }) }
	var running sync.WaitGroup
	for _, sc := range quiet {
		running.Go(func() { run(sc) }) // t.Parallel would allow only one for each core
	}
	running.Wait()
	for _, sc := range loud {
		run(sc)
	}
}
