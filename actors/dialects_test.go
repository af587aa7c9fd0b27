package actors_test

import (
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// TestBothDialects runs on Omni-Path tests that ask nothing which only InfiniBand has.
func TestBothDialects(t *testing.T) {
	for _, test := range []func(*testing.T){
		TestBringUpShapes,
		TestManagerOnASwitchAmongEqualNames,
		TestOrderOfRepliesChangesNoLIDOrRoute,
		TestReplayedModelEqualsLive,
		TestFoundLIDsAreKeptUnlessInvalidOrShared,
		TestLIDsOutlastAPowerCut,
		TestWrongMKeyIsReportedAndRightOneWorks,
		TestRefusesAnotherManagersFabric,
		TestObserverFollowsAndWritesNothing,
		TestDrainLosesNoPacketAndOutlastsARestart,
		TestDisableOutlastsTheSwitchsRestart,
		TestBounceLEDSweepAndRebalance,
		TestOfTwoManagersStartedTogetherOneWrites,
		TestFailoverAndFailback,
		TestEachHalfGetsAMasterAndTheRejoinOne,
		TestKeysRotateAcrossACrash,
		TestKeyMismatchIsCalledOne,
		TestQuarantineIsReversible,
		TestSwitchThatLostItsTableIsRoutedAgainAtOnce,
		TestLinkRepairMovesOnlyWhatCrossed,
		TestEveryLinkAndSwitchCanFailWithoutATimeout,
		TestHostComingAndGoingWritesNoRoute,
		TestHostsSwapPlaces,
		TestDeadSwitchIsOneIncident,
		TestSweepCatchesLostTraps,
		TestIdleFabricGetsNoSetAndLogsNothing,
		TestAuditCatchesIgnoredWrites,
		TestRestartWritesNothing,
		TestRestartCatchesUp,
		TestManagersOwnLink,
		TestSplitAndRejoin,
		TestTrapsAreRepressedRecordedAndFollowedUp,
		TestSilentSwitchIsRoutedAround,
		TestFlappingLinkIsHeldWithBackOff,
		TestFlappingHostWaitsInInit,
		TestEndlessPathsAreNotFollowed,
		TestLossyFabricKeepsEveryNode,
		TestFailoverNeedsNoNetwork,
		TestAPausedMasterWritesNothingOnceSucceeded,
		TestAKeyIsAcknowledgedBeforeItIsSet,
		TestTakeoverKeepsWhatHostsRegistered,
	} {
		_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), "_test.Test")
		t.Run("Omni-Path/"+name, test)
	}
}
