package defaults

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

const fileMode = 0o644

func defaultStorage(part any) {
	switch p := part.(type) {
	case *corev1.PersistentVolumeClaim:
		ifZero(&p.Status.Phase, corev1.ClaimPending)
	case *corev1.PersistentVolumeClaimSpec:
		ifNil(&p.VolumeMode, corev1.PersistentVolumeFilesystem)
	case *corev1.PersistentVolume:
		ifZero(&p.Status.Phase, corev1.VolumePending)
		ifZero(&p.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		ifNil(&p.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	case *storagev1.StorageClass:
		ifNil(&p.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		ifNil(&p.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	case *corev1.VolumeSource:
		ifZero(p, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	case *corev1.SecretVolumeSource:
		ifNil(&p.DefaultMode, fileMode)
	case *corev1.ConfigMapVolumeSource:
		ifNil(&p.DefaultMode, fileMode)
	case *corev1.DownwardAPIVolumeSource:
		ifNil(&p.DefaultMode, fileMode)
	case *corev1.ProjectedVolumeSource:
		ifNil(&p.DefaultMode, fileMode)
	case *corev1.ServiceAccountTokenProjection:
		ifNil(&p.ExpirationSeconds, 3600)
	case *corev1.HostPathVolumeSource:
		ifNil(&p.Type, corev1.HostPathUnset)
	case *corev1.ImageVolumeSource:
		ifZero(&p.PullPolicy, pullPolicy(p.Reference))
	default:
		defaultVolumePlugin(part)
	}
}

func defaultVolumePlugin(part any) {
	switch p := part.(type) {
	case *corev1.ISCSIVolumeSource:
		ifZero(&p.ISCSIInterface, "default")
	case *corev1.ISCSIPersistentVolumeSource:
		ifZero(&p.ISCSIInterface, "default")
	case *corev1.RBDVolumeSource:
		defaultRBD(&p.RBDPool, &p.RadosUser, &p.Keyring)
	case *corev1.RBDPersistentVolumeSource:
		defaultRBD(&p.RBDPool, &p.RadosUser, &p.Keyring)
	case *corev1.ScaleIOVolumeSource:
		defaultScaleIO(&p.StorageMode, &p.FSType)
	case *corev1.ScaleIOPersistentVolumeSource:
		defaultScaleIO(&p.StorageMode, &p.FSType)
	case *corev1.AzureDiskVolumeSource:
		ifNil(&p.CachingMode, corev1.AzureDataDiskCachingReadWrite)
		ifNil(&p.Kind, corev1.AzureSharedBlobDisk)
		ifNil(&p.FSType, "ext4")
		ifNil(&p.ReadOnly, false)
	}
}

func defaultRBD(pool, user, keyring *string) {
	ifZero(pool, "rbd")
	ifZero(user, "admin")
	ifZero(keyring, "/etc/ceph/keyring")
}

func defaultScaleIO(mode, fileSystem *string) {
	ifZero(mode, "ThinProvisioned")
	ifZero(fileSystem, "xfs")
}
