//go:build interop

package interop

import (
	"strings"
	"sync"
	"testing"

	. "github.com/leash/leash/internal/test/harness"
)

var versions = []string{"4.8.0", "3.52.0"}

type scenario struct {
	name string
	run  func(*pair)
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
				f, _ := StartRedis(t)
				play(&pair{f, startPeer(t, classPath), false, f.Redis()}, version)
			})
			t.Run("cluster", func(t *testing.T) {
				f, _ := StartCluster(t, 3, 0, "--cluster-node-timeout", "60000")
				play(&pair{f, startPeer(t, classPath), true, f.Redis()}, version)
			})
		})
	}
}

func play(s *pair, version string) {
	java := s.java()
	if jar := java.do("version"); !strings.HasSuffix(jar, "redisson-"+version+".jar") {
		s.Fatalf("the peer runs %s, want Redisson %s", jar, version)
	}
	java.do("connect", s.topology(), s.redis.Addr, longLease.Milliseconds())

	run := func(sc scenario) { s.run(sc.name, sc.name, sc.run) }
	var running sync.WaitGroup
	for _, sc := range quiet {
		running.Go(func() { run(sc) }) // t.Parallel would allow only one for each core
	}
	running.Wait()
	for _, sc := range loud {
		run(sc)
	}
}
